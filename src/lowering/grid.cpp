#include "lowering/grid.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace warpfold::lowering {

void add_kernel(ir::Program& program, const Target& target, int threads,
                const std::function<CountFormula(Builder&)>& build) {
  ir::Kernel kernel{.name = fmt::format("kernel{}", program.kernels.size()), .threads = threads};
  Builder builder(kernel);
  const CountFormula blocks = build(builder);
  kernel.dynamic_shared = target.is_gpu() && kernel.shared_bytes > target.static_shared_bytes;
  program.plan.launches.push_back(
      {kernel.name, blocks, kernel.threads, kernel.cluster,
       kernel.dynamic_shared ? static_cast<int>(kernel.shared_bytes) : 0});
  program.kernels.push_back(std::move(kernel));
}

Expr thread_in_block(Builder& b) {
  return b.assume(b.special(ir::Op::thread_id, DType::i32), {0, b.kernel().threads - 1});
}

std::vector<CountFormula> estimate_row_work(const Stage& stage, int sweeps, int row_lanes) {
  constexpr int kFunctionWork = 4;  // Such as exp, for one element.
  constexpr int kSweepWork = 32;    // Starting a loop, and reducing its lanes.
  CountFormula elements{.multiplier = std::max(sweeps, 1)};
  for (NodeId id = 0; id < std::ssize(stage.op.nodes); ++id) {
    if (is_real_function(stage.op.nodes[id].operation) &&
        (stage.along_row(id) || stage.rows.over == 0)) {
      elements.multiplier += kFunctionWork;
    }
  }
  const bool has_rows = stage.rows.over != 0;
  CountFormula rows{.multiplier = std::int64_t{kSweepWork} * std::max(sweeps, 1)};
  for (const int d : stage.reduced) elements.factors.push_back({d});
  for (const int d : stage.kept) {
    if (!contains(stage.segment_owner(), stage.problem.dims[d].index))
      elements.factors.push_back({d});
    if (has_rows || d != stage.kept.back())
      rows.factors.push_back({d, d == stage.kept.back() ? row_lanes : 1});
  }
  return {elements, rows};
}

CountFormula for_each_block(const Context& c, CountFormula grid,
                            const std::function<void(const BlockOrigin&)>& body) {
  Builder& b = c.b;
  const Target& target = c.target;
  std::vector<Expr> counts;
  Expr blocks = c.index(1);
  for (const auto& [dim, step] : grid.factors) {
    counts.push_back(ceil_div(c.interface.size(b, dim), step));
    blocks = b.assume(blocks * counts.back(), {1, c.interface.most_elements()});
  }
  blocks = blocks * grid.multiplier;

  const auto run = [&](Expr number) {
    BlockOrigin origin{std::vector<Expr>(counts.size()), (number % grid.multiplier).named("split")};
    number = number / grid.multiplier;
    for (std::size_t k = counts.size(); k-- > 0; number = number / counts[k])
      origin.starts[k] = (k == 0 ? number : number % counts[k]) * grid.factors[k].step;
    body(origin);
  };
  const std::int64_t cap =
      target.is_gpu() ? std::min(target.max_blocks, target.max_grid_threads / b.kernel().threads)
                      : blocks.bounds().most;
  const Expr id = b.special(ir::Op::block_id, target.is_gpu() ? DType::i32 : DType::i64);
  const Expr block =
      b.cast(b.assume(id, {0, std::min(blocks.bounds().most, cap) - 1}), c.interface.index_type());
  if (blocks.bounds().most <= cap) {
    run(block);
    return grid;
  }
  b.loop(block, blocks, cap, [&](Expr each) {
    run(each.named("block"));
    if (!b.kernel().shared.empty()) b.barrier();
  });
  grid.cap = cap;
  return grid;
}

Coordinate make_coordinate(const Context& c, std::optional<int> dim, Expr at, int lanes,
                           bool is_inside) {
  const Expr size = dim ? c.interface.size(c.b, *dim) : c.index(1);
  Coordinate coordinate{dim, at, c.b.truth(true), {}, lanes};
  if (!is_inside) {
    coordinate.exists = at < size;
    coordinate.at = min(at, (size - 1) / lanes * lanes);
  }
  if (size.bounds().multiple % lanes != 0)
    coordinate.count = c.b.cast(min(size - coordinate.at, lanes), DType::i32);
  return coordinate;
}

Point extended(Point point, const Coordinate& coordinate) {
  if (!coordinate.dim) return point;
  const Expr valid = point.valid;
  return extended(
      std::move(point),
      Point{{*coordinate.dim}, {coordinate.at}, coordinate.lanes, valid, coordinate.count});
}

Point extended(Point point, const Point& more) {
  // A vector's dim must stay the last.
  const std::ptrdiff_t place = point.lanes > 1 ? 0 : std::ssize(point.dims);
  point.dims.insert(point.dims.begin() + place, more.dims.begin(), more.dims.end());
  point.coordinates.insert(point.coordinates.begin() + place, more.coordinates.begin(),
                           more.coordinates.end());
  point.valid = point.valid & more.valid;
  if (more.lanes > 1) {
    point.lanes = more.lanes;
    point.count = more.count;
  }
  return point;
}

Point lane_of(Point point, Expr lane) {
  point.coordinates.back() = point.coordinates.back() + lane;
  point.lanes = 1;
  point.count = {};
  return point;
}

Point batch_point(const Context& c, const std::vector<int>& dims, const BlockOrigin& origin) {
  return {
      dims, {origin.starts.begin(), origin.starts.begin() + std::ssize(dims)}, 1, c.b.truth(true)};
}

}  // namespace warpfold::lowering
