#pragma once

#include <tbb/enumerable_thread_specific.h>

#include <span>
#include <vector>

#include "operator/reference/strip.hpp"

// The reference for user-defined reducers, with its error bounds.
namespace warpfold::reference {

// Applies a user's reducer to a strip of pairs of tuples.
template <typename Real>
class Combiner {
 public:
  Combiner(const Operator& op, const Problem& problem, const std::vector<NodeType>& types,
           const Combination& combination);

  // Where the caller puts one value of the left or the right tuples.
  Strip<Real>& argument(std::size_t part, bool right);

  void combine(int count);
  const Strip<Real>& result(std::size_t part, int count);
  std::vector<Estimate<Real>> identity();

  // Whether an operation turned an infinity into NaN for this pair, as inf - inf does.
  bool made_nan(int pair);

 private:
  const Operator& op_;
  const std::vector<NodeType>& types_;
  const Combination& combination_;
  StripFormulas<Real> formulas_;
};

// A user's formulas are arbitrary, so no closed-form bound covers every order. Bounds propagated
// from step to step ignore that errors cancel, and would allow anything in a long row.
//
// So the bound is found by experiment. The row is reduced again as a tree, with each step's result
// perturbed by its own rounding bound. That is done in the given order, and sorted by each value of
// the tuple, which produces the largest partial results. The largest change in the answer is then
// scaled by the square root of the count, as for a sum, to cover sequential orders too.
template <typename Real>
class TupleReduction {
 public:
  using Value = Estimate<Real>;
  using Columns = std::vector<std::vector<Value>>;  // One for each value of the tuple.

  TupleReduction(const Operator& op, const Problem& problem, const std::vector<NodeType>& types,
                 const Combination& combination);

  // Reduces several rows at once, which lie end to end in `columns`. Row r is from starts[r] to
  // starts[r + 1]. The result has an entry for each row. Any thread may call it.
  Columns reduce(Columns columns, std::span<const std::int64_t> starts);

 private:
  class Batch;

  tbb::enumerable_thread_specific<Combiner<Real>> combiners_;
  std::vector<Value> identity_;
};

}  // namespace warpfold::reference
