#pragma once

#include <cstdint>
#include <optional>

#include "ir/ir.hpp"

// Interval and divisibility analysis of scalar integers. The builder uses it to drop guards that
// always hold, and lowering to prove that accesses are aligned.
namespace warpfold::ir {

// What is known of a scalar integer: its inclusive range, and a divisor.
struct IntegerBounds {
  static constexpr std::int64_t kUnbounded = std::int64_t{1} << 62;

  std::int64_t least = -kUnbounded;
  std::int64_t most = kUnbounded;
  std::int64_t multiple = 1;  // A power of two that divides it.

  static IntegerBounds exactly(std::int64_t value);
};

// The bounds of `a op b`, assuming that it does not wrap.
IntegerBounds combine_bounds(Op op, IntegerBounds a, IntegerBounds b);
// The bounds of a value that is one of the two.
IntegerBounds either(IntegerBounds a, IntegerBounds b);

// The comparison's result, if it is the same for all the values that the operands may have.
std::optional<bool> decide(Op comparison, IntegerBounds a, IntegerBounds b);

}  // namespace warpfold::ir
