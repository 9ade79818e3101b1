#pragma once

#include <vector>

#include "problem/plan.hpp"
#include "schedule/rowwise/geometry.hpp"

namespace warpfold::lowering {

// The inputs that each output may overwrite.
std::vector<Alias> find_aliases(const std::vector<Geometry>& stages);

}  // namespace warpfold::lowering
