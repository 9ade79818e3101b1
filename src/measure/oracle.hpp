#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "measure/given.hpp"
#include "operator/reference.hpp"

namespace warpfold {

// What the candidates for one problem are checked against: inputs, in one round or several, and the
// bounds within which their outputs are right. The data is made only when it is asked for.
struct Oracle {
  Signature signature;
  Problem problem;
  int rounds = 1;
  // Gives an entry for each of the problem's tensors, the same at every call.
  std::function<std::vector<Tensor>(int round)> inputs;
  std::function<void(std::span<const Tensor> inputs, const BoundsSink&)> bounds;
  // What no right kernel can avoid reading or writing. A time too short for that is disbelieved.
  std::int64_t certain_bytes = 0;
};

// Edge values as inputs, and the bounds of the reference evaluator.
Oracle make_formula_oracle(const Operator& op, const Problem& problem, std::uint64_t seed = 0,
                           GivenInputs given = {});

}  // namespace warpfold
