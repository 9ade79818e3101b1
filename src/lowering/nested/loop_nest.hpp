#pragma once

#include "lowering/interface.hpp"
#include "schedule/nested/geometry.hpp"

// Emits the kernels of a nested stage: one that sweeps the positions and, if they are split, one
// that joins the parts.
namespace warpfold::lowering {

void add_stage(const NestedGeometry& geometry, Interface& interface, ir::Program& program);

}  // namespace warpfold::lowering
