#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "lowering/expression.hpp"

// Emits the arithmetic of each reducer: its identity, adding elements, merging two partial results,
// and the final value. The loops and the exchanges between threads are emitted elsewhere, in terms
// of these, so they work for every reducer.
namespace warpfold::lowering {

// The state of an unfinished reduction, such as a value and its position for argmax.
using Tuple = std::vector<Expr>;

// The input to a reduction from one element, or from one vector of elements.
struct Term {
  Tuple values;
  Expr mask;      // Where it is false, there is no element.
  Expr position;  // Along the row.
};

// One reduction, or one online pair of them, as operations on its state.
class Accumulator {
 public:
  virtual ~Accumulator() = default;

  // The nodes whose values are reduced, and the types that they are converted to first.
  std::vector<std::pair<NodeId, DType>> operands;

  virtual Tuple identity() const = 0;

  // Adds terms to the state `so_far`, or starts a new one. `in_order` promises that the terms come
  // in the row's order, after all earlier ones.
  virtual Tuple absorb(const std::optional<Tuple>& so_far, const std::vector<Term>& terms,
                       bool in_order) const = 0;

  // Built-in reducers give the same bits with the operands swapped, so all of a row's threads
  // agree.
  virtual Tuple merge(const Tuple& a, const Tuple& b) const = 0;

  // Sets the values of the reduction nodes in `row`.
  virtual void finish(const Tuple& total, Values& row) const = 0;

  // Whether each step may round, so that errors grow along a chain.
  virtual bool rounds() const = 0;
};

using Accumulators = std::vector<std::unique_ptr<Accumulator>>;
Accumulators make_accumulators(const Context& c, const Sweep& sweep);

// One accumulator's state for one row. A thread's Partials has them all, row by row.
struct Partial {
  const Accumulator* of = nullptr;
  Tuple state;
};
using Partials = std::vector<Partial>;

Partials merge(const Partials& a, const Partials& b);

Tuple flatten(const Partials& partials);  // All the values of all the states.

// Applies `function` to each value of each state. Its second argument counts the values from 0.
Partials map_values(const Partials& partials, const std::function<Expr(Expr, int)>& function);

// Reduces as a binary tree of neighbours, which keeps the order and limits rounding error.
template <typename T, typename Merge>
T fold_pairwise(std::vector<T> items, const Merge& merge_two) {
  for (std::size_t gap = 1; gap < items.size(); gap *= 2) {
    for (std::size_t i = 0; i + gap < items.size(); i += 2 * gap)
      items[i] = merge_two(items[i], items[i + gap]);
  }
  return items.front();
}

}  // namespace warpfold::lowering
