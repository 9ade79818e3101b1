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

// Walks the expression in double, or in long double for f64 and for integers past 2^53. It shares
// nothing with lowering but the checked form and its types. `tensors` has an entry for each of the
// problem's, of which only the inputs are read. The result has one for each output.
std::vector<Expected> evaluate_reference(const Operator& op, const Problem& problem,
                                         std::span<const Tensor> tensors);

// Takes a piece of the bounds on one tensor, which starts so many bytes into its storage. The
// piece has no `value`, and may be changed.
using BoundsSink = std::function<void(int tensor, std::int64_t first_byte, Expected& piece)>;

// The same bounds, without holding them all: a contiguous output comes in pieces of a few MiB, and
// any other whole. A piece may come twice.
void stream_reference(const Operator& op, const Problem& problem, std::span<const Tensor> tensors,
                      const BoundsSink& sink);

}  // namespace warpfold
