#pragma once

#include "kernels/provider.hpp"
#include "schedule/stage.hpp"

// The built-in kernel provider, which generates kernels from an operator's formulas by way of
// lowering and a back end.
namespace warpfold {

Provider make_generated(Operator op, std::optional<Backend> default_backend = {});

// `stages` is empty if they are unknown.
Explain explain_generated(const std::vector<Stage>& stages);

}  // namespace warpfold
