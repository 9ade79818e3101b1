#include "lowering/split_results.hpp"

#include <algorithm>

#include "lowering/cross_thread_reduction.hpp"
#include "lowering/grid.hpp"
#include "lowering/reduction_loop.hpp"
#include "schedule/work.hpp"

namespace warpfold::lowering {

int SplitResults::lanes(const Point& point) const {
  return !dims_.empty() && point.dims.back() == dims_.back() ? point.lanes : 1;
}

ir::Access SplitResults::access(const Context& c, const Point& point, Expr split,
                                std::size_t buffer) const {
  Expr offset = split;
  for (const int d : dims_) {
    offset = offset * c.interface.size(c.b, d) +
             point.coordinates[std::ranges::find(point.dims, d) - point.dims.begin()];
  }
  const auto [parameter, type] = buffers_[buffer];
  const auto aligned =
      static_cast<int>(std::min<std::int64_t>(offset.bounds().multiple, lanes(point)));
  return {.array = parameter,
          .offset = offset.id,
          .count = point.count.id,
          .alignment = std::min(aligned * size_of(type), kFullAlignment)};
}

void SplitResults::save(const Context& c, const Point& point, Expr split, const Tuple& values,
                        Expr predicate) {
  for (std::size_t k = 0; k < values.size(); ++k) {
    if (k == buffers_.size()) {
      CountFormula elements;
      for (const int d : dims_) elements.factors.push_back({d});
      const DType type = values[k].type().element;
      buffers_.emplace_back(c.interface.add_scratch(type, elements, splits_, "partials"), type);
    }
    ir::Access place = access(c, point, split, k);
    place.predicate = predicate.id;
    c.b.store(c.b.broadcast(values[k], lanes(point)), place);
  }
}

Tuple SplitResults::load(const Context& c, const Point& point, Expr split) const {
  Tuple values;
  for (std::size_t k = 0; k < buffers_.size(); ++k)
    values.push_back(c.b.load({buffers_[k].second, lanes(point)}, access(c, point, split, k)));
  return values;
}

int merge_threads(const Target& target) {
  return target.is_gpu() ? std::min(64, target.max_threads) : 1;
}

// A GPU's thread waits for each round of its loads, and there are too few results to hide that. So
// where there are shuffles, several threads share the splits of one result.
CountFormula merge_splits(const Context& c, const SplitMerge& task) {
  constexpr int kLoadsAtOnce = 8;
  constexpr int kMostSharers = 8;
  const int threads = merge_threads(c.target);
  const int at_once = std::min(task.splits, kLoadsAtOnce);
  const bool shuffles = c.target.is_gpu() && can_shuffle(c.target, threads);
  const int group = shuffles ? std::min({task.splits / at_once, kMostSharers, c.target.warp}) : 1;
  const int lanes = c.target.is_gpu() ? 1 : c.target.vector_bytes / compute_bytes(c.stage);
  const std::vector<int> batch(task.dims.begin(), task.dims.end() - 1);
  CountFormula grid;
  for (const int d : batch) grid.factors.push_back({d});
  grid.factors.push_back({task.dims.back(), std::int64_t{threads} / group * lanes});
  return for_each_block(c, grid, [&](const BlockOrigin& origin) {
    CrossThreadReduction sharers(c,
                                 {.group = group, .rows = threads / group, .shuffles = shuffles});
    const Expr member = c.b.cast(sharers.thread_in_row, c.interface.index_type());
    const Expr at = origin.starts.back() + c.b.cast(sharers.row_in_block, c.interface.index_type());
    const Coordinate last = make_coordinate(c, task.dims.back(), at, lanes, threads == 1);
    const Point point = extended(batch_point(c, batch, origin), last);
    const int own = task.splits / group;
    const auto merge_from = [&](Expr first) {
      std::vector<Partials> loaded;
      for (int k = 0; k < at_once; ++k)
        loaded.push_back(task.load(point, member * own + first + k));
      return fold_pairwise(loaded, merge);
    };
    const Partials part = carry_through_loop(
        c.b, merge_from(c.index(0)), c.index(at_once), c.index(own), at_once,
        [&](const Partials& so_far, Expr first) { return merge(so_far, merge_from(first)); });
    task.finish(point, sharers.all_reduce(part, {}), last.exists & equal(member, 0));
  });
}

}  // namespace warpfold::lowering
