#pragma once

#include "operator/operator.hpp"

// Recognises a mean that is written as a sum divided by a size.
namespace warpfold {

// Rewrites each floating-point `sum(n: a) / size(n)` that is subtracted from `a` as `mean(n: a)`,
// so that a constant row deviates from it by exactly 0. This changes the operator's hash, so use
// the result only for lowering.
Operator recognise_means(Operator op, const Problem& problem);

}  // namespace warpfold
