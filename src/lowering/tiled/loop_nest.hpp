#pragma once

#include "lowering/interface.hpp"
#include "schedule/tiled/geometry.hpp"

// Emits the kernels of a tiled reduction: which tiles each block and thread takes, the loops over
// k, and the epilogue.
namespace warpfold::lowering {

void add_stage(const TiledGeometry& geometry, Interface& interface, ir::Program& program);

}  // namespace warpfold::lowering
