#pragma once

#include "operator/operator.hpp"

// Recognises a sum over several indices that is written as a sum of scaled sums.
namespace warpfold {

// Rewrites each floating-point `sum(b: f * sum(j: g))` as `sum(b, j: f * g)`, if the inner sum has
// no other use and differs for each term of the outer one. Block-quantised products are often
// written so, and would otherwise store a value for each block. The kernel and the reference must
// both use the result, since it decides the roundings. It changes the operator's hash.
Operator merge_nested_sums(Operator op, const Problem& problem);

}  // namespace warpfold
