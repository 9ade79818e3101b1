#pragma once

#include "operator/operator.hpp"

namespace warpfold {

// Schedules combine a row's tuples in any order, and idle threads hold the identity. This tries
// each of the operator's own reducers on drawn tuples, in the problem's types and with its scalars.
// If one is not associative or commutative beyond rounding, or its identity changes a tuple, it
// throws an InputError with the counter-example.
void check_reducer_laws(const Operator& op, const Problem& problem);

}  // namespace warpfold
