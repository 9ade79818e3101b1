#pragma once

#include <functional>

#include "lowering/accumulator.hpp"

// Emits loops that carry partial results from each iteration to the next.
namespace warpfold::lowering {

using LoopBody = std::function<Partials(const Partials& so_far, Expr counter)>;

// The body must keep the number of lanes of each value.
Partials carry_through_loop(Builder& b, const Partials& initial, Expr begin, Expr end,
                            std::int64_t step, const LoopBody& body);

// A range of steps. Those from `ragged` on may have lanes that do not exist.
struct StepRange {
  Expr begin;
  Expr end;
  Expr ragged;
  std::int64_t most = 0;  // A bound on its length.
};

// The steps that cover the dims with vectors along the last.
StepRange steps_over(const Context& c, const std::vector<int>& dims, int lanes);

// The part of the range that one of `splits` takes. Each part begins at a multiple of `multiple`.
StepRange split_of(const StepRange& range, Expr split, int splits, std::int64_t multiple);

// How a range is cut into the iterations of a loop.
struct Strides {
  std::int64_t whole = 1;    // The steps in an iteration that needs no guard.
  std::int64_t guarded = 1;  // The steps in an iteration for the rest.
  // A longer run of iterations is reduced apart and then merged, to limit rounding error. 0: no
  // limit.
  std::int64_t longest_run = 0;
};

using StepsBody = std::function<Partials(const Partials& so_far, Expr first, bool guarded)>;

Partials reduce_steps(Builder& b, const Partials& identity, const StepRange& range,
                      const Strides& strides, const StepsBody& body);

}  // namespace warpfold::lowering
