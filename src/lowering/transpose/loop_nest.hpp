#pragma once

#include "lowering/interface.hpp"
#include "schedule/transpose/geometry.hpp"

// Emits the kernels of a tiled transpose: in registers on the CPU, and through shared memory on a
// GPU.
namespace warpfold::lowering {

void add_stage(const TransposeGeometry& geometry, Interface& interface, ir::Program& program);

}  // namespace warpfold::lowering
