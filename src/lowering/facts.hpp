#pragma once

#include <cstdint>
#include <optional>

#include "lowering/ir.hpp"

namespace warpfold::ir {

// What is known of a scalar integer while a kernel is built. From these alone guards are dropped
// and accesses are known to be aligned.
struct Facts {
  static constexpr std::int64_t kUnbounded = std::int64_t{1} << 62;

  std::int64_t least = -kUnbounded;
  std::int64_t most = kUnbounded;
  std::int64_t multiple = 1;  // A power of two that divides it.

  static Facts exactly(std::int64_t value);
};

// Of `a op b`, where that does not wrap.
Facts combine_facts(Op op, Facts a, Facts b);
Facts either(Facts a, Facts b);

// The comparison's result, if it is the same for all the values that the operands may have.
std::optional<bool> decide(Op comparison, Facts a, Facts b);

}  // namespace warpfold::ir
