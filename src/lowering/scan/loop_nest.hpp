#pragma once

#include "lowering/interface.hpp"
#include "schedule/scan/geometry.hpp"

// Emits the kernels of a stage of scans. They only ever combine neighbouring runs of a row, on
// which the reference's error bounds rely.
namespace warpfold::lowering {

void add_stage(const ScanGeometry& geometry, Interface& interface, ir::Program& program);

}  // namespace warpfold::lowering
