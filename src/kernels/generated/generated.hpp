#pragma once

#include "kernels/provider.hpp"
#include "schedule/stage.hpp"

namespace warpfold {

// The provider of kernels that warpfold generates from an operator's formulas.
Provider make_generated(Operator op);

// The stages may be unknown, and then empty.
Explain explain_generated(const std::vector<Stage>& stages);

}  // namespace warpfold
