#include "schedule/rowwise/write_combining.hpp"

#include <algorithm>
#include <bit>

#include "base/numbers.hpp"

namespace warpfold {
namespace {

// A part must stay in the first-level cache until it is flushed.
constexpr std::int64_t kLargestPartBytes = 4 << 10;
// A run should be this long, since its first and last lines are not streamed, and no other work
// overlaps its last flush.
constexpr std::int64_t kGoodRunBytes = 16 << 10;

// Returns the streamed outputs if all are dense in this order of dims and, in one at least, the
// last dim is not a whole number of cache lines. Otherwise returns none.
std::vector<int> ragged_outputs(const Stage& stage, const std::vector<int>& order) {
  const Problem& problem = stage.problem;
  if (order.size() < 2 || problem.any_layout || stage.rows.segment || stage.size(order) == 0)
    return {};
  // Only the outermost size may vary, since the others make up the strides.
  const Dim& outermost = problem.dims[order[0]];
  if (stage.is_dynamic({order.begin() + 1, order.end()}) ||
      (outermost.dynamic && (outermost.size == 1 || std::ranges::count(stage.kept, order[0]) == 0)))
    return {};

  std::vector<int> tensors;
  for (int t = 0; t < std::ssize(problem.tensors); ++t) {
    if (!stage.streamed[t] || !stage.writes(t)) continue;
    const BoundTensor& tensor = problem.tensors[t];
    if (t >= stage.first_temporary || tensor.layout.alignment < kFullAlignment) return {};
    std::int64_t stride = 1;
    for (auto d = order.rbegin(); d != order.rend(); stride *= problem.dims[*d++].size) {
      if (tensor.strides[*d] != stride) return {};
    }
    tensors.push_back(t);
  }
  const auto is_ragged = [&](int t) {
    const std::int64_t width = problem.dims[order.back()].size;
    return width * size_of(problem.tensors[t].layout.dtype) % kFullAlignment != 0;
  };
  return std::ranges::any_of(tensors, is_ragged) ? tensors : std::vector<int>{};
}

// The order of the dims in memory, outermost first. With `across`, vectors run across rows, so the
// last kept dim is innermost.
std::vector<int> dims_in_order(const Stage& stage, bool across) {
  std::vector<int> order = stage.kept;
  order.insert(order.end() - (across ? 1 : 0), stage.reduced.begin(), stage.reduced.end());
  return order;
}

}  // namespace

WriteCombining find_write_combining(const Geometry& g) {
  const Schedule& s = g.schedule;
  const StageProfile& p = g.profile;
  const Stage& stage = p.stage;
  if (p.target.is_gpu() || !p.target.cache_hints || s.stream < Streaming::stores || s.splits > 1 ||
      g.tile_dims() != stage.kept) {
    return {};
  }
  const bool across = g.row_lanes() > 1 && !stage.reduced.empty();
  std::vector<int> tensors = ragged_outputs(stage, dims_in_order(stage, across));
  if (tensors.empty()) return {};

  std::int64_t width = std::int64_t{s.rows_per_thread} * g.row_lanes();
  if (across) {
    width = stage.problem.dims[stage.kept.back()].size;
    if (ceil_div(width, g.row_lanes()) != s.rows_per_thread) return {};
  }
  const std::int64_t most = kLargestPartBytes / p.streamed_outputs;
  if (width * p.length <= most) {
    if (s.rows == 1) return {};
    return {WriteCombining::Parts::tiles, width * p.length, std::move(tensors)};
  }
  // The last batch of a row may have one step more than `unroll`.
  const std::int64_t batch = g.keep() == Keep::registers ? p.length : s.unroll + 1;
  if (!across || width * batch > most) return {};
  return {WriteCombining::Parts::steps, width * batch, std::move(tensors)};
}

int rows_for_write_combining(const StageProfile& p) {
  const Stage& stage = p.stage;
  if (p.target.is_gpu() || !p.target.cache_hints || stage.kept.empty()) return 1;
  for (const bool across : {false, true}) {
    if (ragged_outputs(stage, dims_in_order(stage, across)).empty()) continue;
    std::int64_t elements = p.length;
    if (across) elements *= stage.problem.dims[stage.kept.back()].size;
    if (stage.reduced.empty()) elements = p.target.vector_bytes / p.compute_bytes;
    const std::int64_t bytes = elements * p.streamed_outputs;
    if (bytes <= kLargestPartBytes)
      return static_cast<int>(std::bit_ceil<std::uint64_t>(kGoodRunBytes / bytes));
  }
  return 1;
}

}  // namespace warpfold
