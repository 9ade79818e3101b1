#pragma once

#include "operator/operator.hpp"

// Tests that a user-defined reducer is safe to run in parallel. Schedules combine a row's elements
// in any order, and idle threads contribute the identity.
namespace warpfold {

// Tries each of the operator's own reducers on random tuples, in the problem's types and with its
// scalars. Throws InputError with a counter-example if one is not associative or commutative,
// beyond rounding, or if its identity changes a tuple.
void check_reducer_laws(const Operator& op, const Problem& problem);

}  // namespace warpfold
