#pragma once

#include <functional>
#include <span>
#include <vector>

#include "operator/operator.hpp"

namespace warpfold {

// A right kernel's result for one output element lies in [low, high], both already rounded to the
// output's type; `value` is the true result, rounded likewise. Where NaN is right, all three are
// NaN. Where any result is right, `low` is above `high`.
struct Expected {
  Tensor value;
  Tensor low;
  Tensor high;
};

// Walks the expression in double, or in long double for 64-bit types. It shares nothing with
// lowering but the checked form and its types. `tensors` has an entry for each of the problem's,
// of which only the inputs are read. The result has one for each output; `with_values` fills
// `value`, which a check does not need.
std::vector<Expected> evaluate_reference(const Operator& op, const Problem& problem,
                                         std::span<const Tensor> tensors, bool with_values = true);

}  // namespace warpfold
