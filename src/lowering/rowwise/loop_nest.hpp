#pragma once

#include "ir/ir.hpp"
#include "schedule/rowwise/geometry.hpp"

namespace warpfold::lowering {

// The plan, and its kernels before any pass has run.
ir::Program build_loop_nests(const std::vector<Geometry>& stages);

}  // namespace warpfold::lowering
