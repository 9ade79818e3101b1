#pragma once

#include "lowering/accumulator.hpp"

namespace warpfold::lowering {

// One thread's place among those that share its rows, and the ways that they join their partials.
class Team {
 public:
  explicit Team(const Context& c);

  Expr thread;  // These are i32.
  Expr member;  // Among the `group` threads of a row.
  Expr slot;    // Among the block's `rows`.

  // After each, every one of those threads holds the same whole.
  Partials join_block(Partials partials);
  Partials join_cluster(const Partials& partials, Expr rank);

  // A block may not be written to before it runs, so this comes before join_cluster.
  void await_cluster();

  // Lets a loop use the shared arrays again.
  void end_round();

 private:
  // A shared array for each value of some partials.
  class Board;

  int member_step() const;
  Partials butterfly(Partials partials, int members);
  Partials join_by_shuffles(Partials partials);
  Partials join_by_tree(const Partials& partials);

  const Context& c_;
  bool cluster_started_ = false;
  bool used_board_ = false;
};

}  // namespace warpfold::lowering
