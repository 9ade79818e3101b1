#pragma once

#include <vector>

#include "lowering/interface.hpp"

// Finds which outputs may overwrite which inputs, so that a kernel can run in place.
namespace warpfold::lowering {

// `stages` are in the order they run.
std::vector<Alias> find_aliases(const std::vector<StageNeeds>& stages);

}  // namespace warpfold::lowering
