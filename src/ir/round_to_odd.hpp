#pragma once

#include "ir/builder.hpp"

// Avoids double rounding when an f64 or an integer is converted to a narrow float by way of f32.
namespace warpfold::ir {

// Returns an f32 that rounds to the same narrow float as the value itself would. The nearest f32
// may not, since it can land exactly between two of them.
Expr round_to_odd(Expr value);

}  // namespace warpfold::ir
