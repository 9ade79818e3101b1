#include "lowering/rowwise/prefetch.hpp"

#include <algorithm>

#include "base/numbers.hpp"

namespace warpfold::lowering {
namespace {

// A gather's address is known early only if its indices are affine, or plain loads.
bool can_prefetch(const Stage& stage, NodeId id) {
  const std::vector<Node>& nodes = stage.op.nodes;
  return stage.is_bulk(id) && stage.along_row(id) &&
         stage.problem.tensors[nodes[id].item].present &&
         std::ranges::all_of(nodes[id].operands, [&](NodeId index) {
           return stage.affine[index].is_exact ||
                  (nodes[index].operation == Operation::load && nodes[index].gathered.empty());
         });
}

}  // namespace

Prefetcher::Prefetcher(const RowContext& c, std::vector<Values>& rows,
                       const std::vector<Expr>& tiles, Expr count)
    : c_(c), rows_(rows) {
  const Geometry& g = c.geometry;
  if (c.schedule.prefetch == 0 || c.target.is_gpu() || c.stage.reduced.empty()) return;
  for (NodeId id = 0; id < std::ssize(c.stage.op.nodes); ++id) {
    if (can_prefetch(c.stage, id)) loads_.push_back(id);
  }
  const std::int64_t distance = std::int64_t{c.schedule.prefetch} << 10;
  const std::int64_t step_bytes = std::int64_t{c.schedule.vector} * c.schedule.rows_per_thread *
                                  std::max(g.profile.streamed_inputs, g.profile.element_bytes);
  const std::int64_t row_bytes = step_bytes * std::max<std::int64_t>(g.steps(), 1);
  const bool has_next_row =
      !c.stage.kept.empty() && !c.stage.rows.segment && c.schedule.reduce != Reduce::grid;
  if (!has_next_row || (g.sweeps().size() == 1 && row_bytes >= 4 * distance)) {
    ahead_ = warpfold::ceil_div(distance, step_bytes);
    return;
  }
  ahead_ = warpfold::ceil_div(distance, row_bytes);
  for (const Expr tile : tiles) {
    const Expr later = min(tile + ahead_ * c.schedule.rows_per_thread, count - 1);
    Values& row =
        next_.emplace_back(c, locate(c, g.tile_dims(), g.row_lanes(), later, c.b.truth(true)));
    // Emitted here, these indices are in scope in every loop along the row.
    for (const NodeId id : loads_) {
      for (const NodeId index : c.stage.op.nodes[id].operands) {
        if (!c.stage.along_row(index)) row.get(index, c.stage.types[index].result);
      }
    }
  }
}

void Prefetcher::emit(std::size_t sweep, std::size_t row, const Point& step) {
  if (ahead_ == 0) return;
  const std::vector<Sweep>& sweeps = c_.geometry.sweeps();
  const bool stores = !sweeps[sweep].outputs.empty();
  if (next_.empty()) {
    // This may run past the segment's end, which is where the thread's next segment begins.
    Point later{step.dims, step.coordinates, step.lanes, c_.b.truth(true)};
    Expr& place = later.coordinates.back();
    place = place + ahead_ * step.lanes;
    if (step.shift) place = place + step.shift;
    if (std::ranges::any_of(loads_,
                            [&](NodeId id) { return !c_.stage.op.nodes[id].gathered.empty(); })) {
      const Expr size = c_.interface.size(c_.b, step.dims.back());
      place = min(place, size - 1);
      later.valid = step.dims.size() == 1 ? later.valid : step.valid;
      if (step.lanes > 1) later.count = c_.b.cast(min(size - place, step.lanes), DType::i32);
    }
    std::vector<NodeId> loads;
    std::ranges::set_intersection(loads_, sweeps[sweep].nodes, std::back_inserter(loads));
    prefetch_inputs(rows_[row], later, loads);
    if (stores) prefetch_outputs({rows_[row].row(), &later});
  } else if (sweep == std::min<std::size_t>(1, sweeps.size() - 1)) {
    // The second sweep finds its row in the cache, so memory is free to fetch a later row.
    prefetch_inputs(next_[row], step, loads_);
    prefetch_outputs({(ahead_ == 1 && !stores ? rows_ : next_)[row].row(), &step});
  }
}

void Prefetcher::prefetch_inputs(Values& row, const Point& step,
                                 const std::vector<NodeId>& loads) const {
  Values values(row, step, false);
  for (const NodeId id : loads)
    prefetch_tensor(c_, c_.stage.op.nodes[id].item, values.where(), values.gather_of(id));
}

void Prefetcher::prefetch_outputs(Position where) const {
  if (c_.schedule.stream >= Streaming::stores) return;
  for (const Output& output : c_.geometry.sweeps().back().outputs)
    prefetch_tensor(c_, output.tensor, where, plain_access(c_));
}

}  // namespace warpfold::lowering
