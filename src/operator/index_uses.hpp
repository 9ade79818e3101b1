#pragma once

#include "operator/operator.hpp"
#include "problem/index_uses.hpp"

namespace warpfold {

// The rule of find_bad_index, for the runtime. A condition that IndexUses cannot express counts as
// going either way, so the result may find more faults than that function, and never fewer.
IndexUses find_index_uses(const Operator& op);

}  // namespace warpfold
