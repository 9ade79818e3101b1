#pragma once

#include "lowering/grid.hpp"
#include "lowering/reduction_loop.hpp"
#include "schedule/tiled/geometry.hpp"

// The steps along k of a tiled kernel, and the coordinates of its tiles.
namespace warpfold::lowering {

// The state that the emitters of one block of a tiled kernel share.
struct TiledContext : Context {
  const TiledGeometry& geometry;
  Point batch;
  std::array<Expr, 2> origin;  // The block's first element along m and n.
  const TiledProfile& profile = geometry.profile;
  const TiledSchedule& schedule = geometry.schedule;

  Expr size(int side) const;

  // `at` counts from the start of the dim. `multiple` promises that `at` is less than the size
  // rounded up to a multiple of that.
  Coordinate coordinate(int side, Expr at, int lanes, std::int64_t multiple) const;
};

// One element or vector of a step.
struct Piece {
  Point point;
  int place = 0;  // Of its first element, within the step.
  Expr lane;      // Adds to `place`, in a loop over the lanes.
};

StepRange all_steps(const TiledContext& c);

// `lanes` is the geometry's k_lanes, or 1. Without `valid`, the step must exist and not be ragged.
std::vector<Piece> pieces_of(const TiledContext& c, Expr step, int lanes, Expr valid = {});

// How many lanes of a step exist, if k ends in a part of a vector that is taken lane by lane. Only
// the CPU does that, when its vectors lie along m or n.
Expr ragged_lanes(const TiledContext& c, Expr step);
// The pieces in one of those lanes.
std::vector<Piece> pieces_in_lane(const TiledContext& c, Expr step, Expr lane);

}  // namespace warpfold::lowering
