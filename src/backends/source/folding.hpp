#pragma once

#include <vector>

#include "ir/ir.hpp"

namespace warpfold::source {

// For each Value, whether its expression is written where it is used, as a person would write it,
// rather than given a line and a name of its own.
std::vector<bool> choose_folded(const ir::Kernel& kernel);

}  // namespace warpfold::source
