#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "measure/given.hpp"
#include "operator/reference.hpp"

// The ground truth for checking candidates. Each kernel provider supplies its own.
namespace warpfold {

// The test inputs of one problem, in one or more rounds, and the bounds within which the outputs
// are correct. The data is generated on demand.
struct Oracle {
  Signature signature;
  Problem problem;
  int rounds = 1;
  // Gives an entry for each of the problem's tensors, the same at every call.
  std::function<std::vector<Tensor>(int round)> inputs;
  std::function<void(std::span<const Tensor> inputs, const BoundsSink&)> bounds;
  // The bytes that any correct kernel must read or write. A time too short for them is rejected.
  std::int64_t certain_bytes = 0;
  bool times_on_inputs = false;  // Candidates are timed on the first round, and not on random data.
  // If set, some bounds follow from what the default config computes. This takes the tensors that
  // it leaves in the one round, and returns what replaces `bounds`.
  std::function<decltype(bounds)(std::vector<Tensor> results)> bounds_around;
};

// The oracle of an operator's formulas: edge_inputs, with bounds from the reference evaluator.
Oracle make_formula_oracle(const Operator& op, const Problem& problem, std::uint64_t seed = 0,
                           GivenInputs given = {});

}  // namespace warpfold
