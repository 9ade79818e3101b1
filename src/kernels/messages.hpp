#pragma once

#include "kernels/provider.hpp"
#include "log/log.hpp"
#include "measure/messages.hpp"

// What a compiler process and its parent send each other.
namespace warpfold {

WARPFOLD_JSON(Recipe, source, problem, target)
WARPFOLD_JSON(Compiled, candidate, alternatives, failure, code, milliseconds)

}  // namespace warpfold
