#pragma once

#include "lowering/addressing.hpp"
#include "schedule/rowwise/geometry.hpp"

namespace warpfold::lowering {

// The state that the emitters of one row-wise kernel share.
struct RowContext : Context {
  const Geometry& geometry;
  const Schedule& schedule = geometry.schedule;
};

}  // namespace warpfold::lowering
