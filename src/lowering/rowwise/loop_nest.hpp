#pragma once

#include "lowering/interface.hpp"
#include "schedule/rowwise/geometry.hpp"

// Emits the outer structure of row-wise kernels: which rows each block and thread takes, the
// sequence of sweeps, and the separate kernels of reduce=grid.
namespace warpfold::lowering {

// Adds the stage's launches to the plan, and its kernels before any pass has run.
void add_stage(const Geometry& geometry, Interface& interface, ir::Program& program);

}  // namespace warpfold::lowering
