#include "lowering/tiled/prefetch.hpp"

#include <algorithm>

#include "base/numbers.hpp"
#include "schedule/streaming.hpp"

namespace warpfold::lowering {
namespace {

// Neighbouring rows of n's operands.
struct LaterRows {
  Expr first;
  std::int64_t count = 1;
};

Point row_at(const TiledContext& c, Expr n) {
  return extended(c.batch, Coordinate{c.profile.n().dim, n});
}

// The elements from one step to the next, if the tensor's rows are short and lie end to end.
std::optional<std::int64_t> packed_step(const TiledContext& c, int tensor) {
  const TiledProfile& p = c.profile;
  const TiledGeometry& g = c.geometry;
  if (p.looped.size() != 1 || g.schedule.splits > 1 ||
      (g.chunk_steps() > 0 && g.chunk_steps() < g.steps())) {
    return std::nullopt;
  }
  const auto size = c.interface.size(c.b, p.looped[0]).constant();
  const auto along = c.interface.stride(c.b, tensor, p.looped[0]).constant();
  const auto across = c.interface.stride(c.b, tensor, *p.n().dim).constant();
  const int bytes = size_of(c.stage.problem.tensors[tensor].layout.dtype);
  if (!size || !along || *along <= 0 || across != *along * *size || *across * bytes >= kPageBytes)
    return std::nullopt;
  return *along * (p.unrolls_vector_dim() ? 1 : g.k_lanes());
}

// Rows that share a page are fetched in the order of their addresses. The hardware's prefetcher
// then follows, which it does not with several streams in one page.
void fetch_in_order(const TiledContext& c, int tensor, LaterRows rows, Expr step,
                    std::int64_t step_elements) {
  const int bytes = size_of(c.stage.problem.tensors[tensor].layout.dtype);
  const std::int64_t share = step_elements * rows.count;
  const Expr start = tensor_offset(c, tensor, {row_at(c, rows.first)}) + step * share;
  for (std::int64_t k = 0; k < share * c.schedule.unroll; k += kFullAlignment / bytes)
    c.b.prefetch(
        {.array = c.interface.pointer(tensor), .offset = (start + k).id, .alignment = bytes},
        false);
}

// `elements` is how many of each row's an iteration reads.
void fetch_each_row(const TiledContext& c, int tensor, LaterRows rows, Expr step, std::int64_t run,
                    std::int64_t elements) {
  const int line = kFullAlignment / size_of(c.stage.problem.tensors[tensor].layout.dtype);
  for (std::int64_t element = 0; element < elements; element += line) {
    const Point piece = pieces_of(c, step + element / run, c.geometry.k_lanes()).front().point;
    const Point along = lane_of(piece, c.index(element % run));
    for (std::int64_t k = 0; k < rows.count; ++k)
      prefetch_tensor(c, tensor, {row_at(c, rows.first + k), &along}, plain_access(c));
  }
}

// For operands that are contiguous along n: the same steps of a tile further along.
void fetch_across(const TiledContext& c, Expr first_n, Expr step, std::int64_t ahead) {
  const TiledGeometry& g = c.geometry;
  const std::int64_t line = kFullAlignment / c.profile.element_bytes;
  for (int k = 0; k < c.schedule.unroll; ++k) {
    for (const Piece& piece : pieces_of(c, step + k, 1)) {
      for (std::int64_t n = 0; n < g.tile_span(1); n += line) {
        for (const NodeId id : c.profile.across) {
          const Node& load = c.stage.op.nodes[id];
          if (load.gathered.empty())
            prefetch_tensor(c, load.item, {row_at(c, first_n + (ahead + n)), &piece.point},
                            plain_access(c));
        }
      }
    }
  }
}

}  // namespace

void prefetch_later_tile(const TiledContext& c, std::array<Expr, 2> first, Expr step) {
  const TiledProfile& p = c.profile;
  const TiledGeometry& g = c.geometry;
  if (c.schedule.prefetch == 0) return;
  const std::int64_t span = g.tile_span(1);
  const std::int64_t steps = g.chunk_steps() > 0
                                 ? std::min<std::int64_t>(g.chunk_steps(), g.split_steps())
                                 : g.split_steps();
  const std::int64_t ahead = round_up(
      warpfold::ceil_div(c.schedule.prefetch << 10, steps * g.step_elements() * p.element_bytes),
      span);
  if (!p.across.empty()) fetch_across(c, c.origin[1] + first[1], step, ahead);
  const std::int64_t passes =
      c.size(0).constant()
          ? warpfold::ceil_div(std::min(p.m().size, g.block_span(0)), g.tile_span(0))
          : 1;
  const std::int64_t each = warpfold::ceil_div(span, passes);
  const Expr own = passes == 1 ? c.index(0) : min(first[0] / g.tile_span(0) * each, span - each);
  const LaterRows rows{c.origin[1] + first[1] + own + ahead, each};
  const std::int64_t run =
      p.unrolls_vector_dim() ? c.stage.problem.dims[p.vector_dim].size : g.k_lanes();

  const auto fetch = [&](NodeId id, std::int64_t elements) {
    const Node& load = c.stage.op.nodes[id];
    if (!load.gathered.empty() || (p.m().dim && varies_along(c.stage, id, *p.m().dim))) return;
    if (const std::optional<std::int64_t> packed = packed_step(c, load.item))
      return fetch_in_order(c, load.item, rows, step, *packed);
    fetch_each_row(c, load.item, rows, step, run, elements);
  };
  for (const NodeId id : p.streamed) fetch(id, run * c.schedule.unroll);
  for (const NodeId id : p.per_step) fetch(id, 1);
}

}  // namespace warpfold::lowering
