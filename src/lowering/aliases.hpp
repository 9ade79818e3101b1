#pragma once

#include <vector>

#include "problem/plan.hpp"
#include "schedule/rowwise/geometry.hpp"

// Finds which outputs may overwrite which inputs, so that a kernel can run in place.
namespace warpfold::lowering {

// `stages` are in the order they run.
std::vector<Alias> find_aliases(const std::vector<Geometry>& stages);

}  // namespace warpfold::lowering
