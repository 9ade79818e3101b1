#pragma once

#include "operator/operator.hpp"
#include "problem/index_uses.hpp"

// Extracts from an operator's formulas the conditions with which the runtime checks index inputs.
namespace warpfold {

// The same rule as find_bad_index, as plain data. A condition that IndexUses cannot express is
// assumed to go either way, so the result may report more errors than that function, but never
// fewer.
IndexUses find_index_uses(const Operator& op);

}  // namespace warpfold
