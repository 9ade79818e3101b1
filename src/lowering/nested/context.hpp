#pragma once

#include "lowering/grid.hpp"
#include "lowering/nested/rescaled_sums.hpp"
#include "lowering/reduction_loop.hpp"
#include "schedule/nested/geometry.hpp"

// What the CPU's and the GPU's sweeps of a nested stage share. Both evaluate formulas at points
// that have all the dims they need, and leave it to the back end to hoist what does not change.
namespace warpfold::lowering {

// The state that the emitters of one block of a nested kernel share.
struct NestedContext : Context {
  const NestedGeometry& geometry;
  std::vector<Point> rows;       // The block's, which share their loads.
  std::vector<Expr> row_exists;  // A row past the end repeats the last.
  Expr split;
  Expr first_vector;  // The block takes the width's vectors from this number up to the next.
  Expr end_vector;
  // Takes the state of one part, for a row and the vector of the width that has this number.
  std::function<void(std::size_t row, Expr vector, const Tuple& state, Expr writes)> deliver;
  const NestedProfile& profile = geometry.profile;
  const NestedSchedule& schedule = geometry.schedule;
  const NestedForm& form = profile.form;

  // The vector of the width with this number, or else the last.
  Point width_point(Expr vector) const {
    const Expr last = count_points(*this, profile.width, schedule.vector) - 1;
    return locate(*this, profile.width, schedule.vector, min(vector, last), b.truth(true));
  }
};

inline constexpr int kLongestDotChain = 64;  // Of additions, to limit rounding error.

// The dots' partial results for each row, within that for each position, and within that for each
// dot. `range` counts vectors of the inner dims, or their elements if the positions are vectors.
// The thread is `member` of a group that shares that range. `visit` is called with a step of it,
// about once for each cache line.
Partials emit_dots(const NestedContext& c, const Accumulators& dots,
                   const std::vector<Point>& positions, const StepRange& range, Expr member,
                   const std::function<void(Expr vector)>& visit);

void sweep_on_cpu(const NestedContext& c);
void sweep_on_gpu(const NestedContext& c);

}  // namespace warpfold::lowering
