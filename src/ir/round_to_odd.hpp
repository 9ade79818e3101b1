#pragma once

#include "ir/builder.hpp"

namespace warpfold::ir {

// The value as an f32 that rounds to the same half as the value itself would. The nearest f32 may
// not: it can land exactly between two halves.
Expr round_to_odd(Expr value);

}  // namespace warpfold::ir
