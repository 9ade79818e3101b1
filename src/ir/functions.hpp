#pragma once

#include "ir/builder.hpp"

// Functions of f32 and f64 that are built from the IR's own operations, since kernels have no maths
// library to call. The operands of one function have the same element type. No lane's result
// depends on another lane.
namespace warpfold::ir {

Expr erf(Expr x);
Expr sin(Expr x);
Expr cos(Expr x);
Expr pow(Expr x, Expr y);  // With C's special cases.

// Python's `//` and `%`. The remainder is exact but for one rounding where the signs differ.
Expr real_floor_divide(Expr x, Expr y);
Expr real_modulo(Expr x, Expr y);

}  // namespace warpfold::ir
