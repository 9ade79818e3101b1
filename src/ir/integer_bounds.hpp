#pragma once

#include <cstdint>
#include <optional>

#include "ir/ir.hpp"

namespace warpfold::ir {

// What is known of a scalar integer while a kernel is built. From these alone guards are dropped
// and accesses are known to be aligned.
struct IntegerBounds {
  static constexpr std::int64_t kUnbounded = std::int64_t{1} << 62;

  std::int64_t least = -kUnbounded;
  std::int64_t most = kUnbounded;
  std::int64_t multiple = 1;  // A power of two that divides it.

  static IntegerBounds exactly(std::int64_t value);
};

// Of `a op b`, where that does not wrap.
IntegerBounds combine_bounds(Op op, IntegerBounds a, IntegerBounds b);
IntegerBounds either(IntegerBounds a, IntegerBounds b);

// The comparison's result, if it is the same for all the values that the operands may have.
std::optional<bool> decide(Op comparison, IntegerBounds a, IntegerBounds b);

}  // namespace warpfold::ir
