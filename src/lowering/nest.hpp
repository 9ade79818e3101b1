#pragma once

#include "lowering/ir.hpp"
#include "space/geometry.hpp"

namespace warpfold::lowering {

// The plan, and its kernels before any pass has run.
ir::Program build_loop_nests(const std::vector<Geometry>& stages);

}  // namespace warpfold::lowering
