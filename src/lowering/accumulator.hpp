#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "lowering/expression.hpp"

namespace warpfold::lowering {

// The state of a reduction part of the way. All of its values travel together.
using Tuple = std::vector<Expr>;

// One element's part in a reduction, or one vector's.
struct Term {
  Tuple values;
  Expr mask;      // Where it is false, there is no element.
  Expr position;  // Along the row.
};

// How to take one reduction, or one online pair of them, in any number of pieces.
class Accumulator {
 public:
  virtual ~Accumulator() = default;

  // The nodes whose values are reduced, and the types that they are taken in.
  std::vector<std::pair<NodeId, DType>> operands;

  virtual Tuple identity() const = 0;

  // Adds terms to what there is so far, if anything. With `in_order`, they follow it and each other
  // along the row.
  virtual Tuple absorb(const std::optional<Tuple>& so_far, const std::vector<Term>& terms,
                       bool in_order) const = 0;

  // Built-in reducers give the very same bits with the operands swapped, so a row's threads agree.
  virtual Tuple merge(const Tuple& a, const Tuple& b) const = 0;

  // Gives the reductions' nodes their values.
  virtual void finish(const Tuple& total, Values& row) const = 0;

  // Whether each step may round, so that errors grow along a chain.
  virtual bool rounds() const = 0;
};

using Accumulators = std::vector<std::unique_ptr<Accumulator>>;
Accumulators make_accumulators(const Context& c, const Sweep& sweep);

// The states of all the accumulators of all of a thread's rows.
struct Partial {
  const Accumulator* of = nullptr;
  Tuple state;
};
using Partials = std::vector<Partial>;

Partials merge(const Partials& a, const Partials& b);

// Each value in turn, with its number among them all.
Partials map_values(const Partials& partials, const std::function<Expr(Expr, int)>& function);

// Folds neighbours first, which keeps the order, and the chain of roundings short.
template <typename T, typename Merge>
T fold_pairwise(std::vector<T> items, const Merge& merge_two) {
  for (std::size_t gap = 1; gap < items.size(); gap *= 2) {
    for (std::size_t i = 0; i + gap < items.size(); i += 2 * gap)
      items[i] = merge_two(items[i], items[i + gap]);
  }
  return items.front();
}

}  // namespace warpfold::lowering
