#pragma once

#include "ir/ir.hpp"
#include "schedule/rowwise/geometry.hpp"

// Emits the outer structure of row-wise kernels: which rows each block and thread takes, the
// sequence of sweeps, and the separate kernels of reduce=grid.
namespace warpfold::lowering {

// The plan, and its kernels before any pass has run.
ir::Program build_loop_nests(const std::vector<Geometry>& stages);

}  // namespace warpfold::lowering
