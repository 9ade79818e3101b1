#pragma once

#include "schedule/stage.hpp"

// Finds where a maximum may use the faster instruction that does not propagate NaN.
namespace warpfold::lowering {

// Whether the maximum `peak` need not propagate NaN. That is so if a NaN in the row also reaches
// the sum of exponentials that follows, and that sum makes NaN of every output that the maximum
// would.
bool may_ignore_nan(const Stage& stage, NodeId peak);

}  // namespace warpfold::lowering
