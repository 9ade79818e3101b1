#pragma once

#include "schedule/stage.hpp"

namespace warpfold::lowering {

// Whether the reduction is a maximum that need not spread NaN: a NaN in the row also reaches the
// sum of exponentials that follows it, and that spoils every output which the maximum would.
bool may_ignore_nan(const Stage& stage, NodeId peak);

}  // namespace warpfold::lowering
