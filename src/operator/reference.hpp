#pragma once

#include <functional>
#include <span>
#include <vector>

#include "operator/operator.hpp"

// The reference evaluator, against which every kernel is checked. It computes an operator's outputs
// on the host in higher precision, with a bound for each element on how far a correct kernel may be
// from it. reference/ has the implementation.
namespace warpfold {

// A correct kernel's result for each element lies in [low, high]. `value` is the true result. All
// three are rounded to the output's type. Where the result must be NaN, all three are NaN. Where
// any result is acceptable, `low` is above `high`.
struct Expected {
  Tensor value;
  Tensor low;
  Tensor high;
};

// Returns an entry for each output. `tensors` has one for each of the problem's tensors, but only
// the inputs are read. It computes in double, or in long double for f64 and for integers past 2^53.
// It shares only the expression graph and its types with lowering, so the two do not share
// mistakes.
std::vector<Expected> evaluate_reference(const Operator& op, const Problem& problem,
                                         std::span<const Tensor> tensors);

// Receives a piece of one tensor's bounds, which starts `first_byte` into its storage. The piece
// has no `value`, and the sink may modify it.
using BoundsSink = std::function<void(int tensor, std::int64_t first_byte, Expected& piece)>;

// Computes the same bounds without holding them all in memory. An output that is computed in memory
// order arrives in pieces of a few MiB, and any other in one piece. A piece may arrive twice.
void stream_reference(const Operator& op, const Problem& problem, std::span<const Tensor> tensors,
                      const BoundsSink& sink);

}  // namespace warpfold
