#pragma once

#include <tbb/enumerable_thread_specific.h>

#include <span>
#include <vector>

#include "operator/reference/strip.hpp"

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

  // Whether, for this pair, a step turned an infinity into NaN.
  bool clashed(int pair);

 private:
  const Operator& op_;
  const std::vector<NodeType>& types_;
  const Combination& combination_;
  StripFormulas<Real> formulas_;
};

// The reference for a user's reducer. Its formulas are arbitrary, so no closed bound covers every
// order, and bounds carried from step to step forget that errors cancel: they would allow anything
// in a long row. So the row is folded again with each step's result pushed by its own bound, in the
// given order and sorted by each value of the tuple, which finds the largest partial results. The
// furthest that the answer moves then grows by the root of the count, as a sum's bound does, to
// cover chains as well as these trees.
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
