#pragma once

#include "operator/operator.hpp"

namespace warpfold {

// Turns each `sum(n: a) / size(n)` of floats that is subtracted from `a` into `mean(n: a)`, so that
// a constant row deviates from it by exactly 0. It changes the operator's hash, so it is for
// lowering alone.
Operator recognise_means(Operator op, const Problem& problem);

}  // namespace warpfold
