#pragma once

#include <vector>

#include "ir/ir.hpp"

// Decides which values to inline into their users, so that the generated source reads like
// handwritten code. This is not constant folding.
namespace warpfold::source {

// For each Value, true if its expression is written where it is used, and false if it gets a
// variable.
std::vector<bool> choose_folded(const ir::Kernel& kernel);

}  // namespace warpfold::source
