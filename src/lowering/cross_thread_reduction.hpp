#pragma once

#include "lowering/accumulator.hpp"

namespace warpfold::lowering {

// One thread's place among those that share its rows, and the ways that they join their partials.
class CrossThreadReduction {
 public:
  explicit CrossThreadReduction(const Context& c);

  Expr thread;  // These are i32.
  Expr member;  // Among the `group` threads of a row.
  Expr slot;    // Among the block's `rows`.

  // Afterwards, each of a row's threads in the block, or in the cluster, holds the same whole.
  // `rank` is the block's place in its cluster.
  Partials join(Partials partials, Expr rank);

  // Waits until the cluster's other blocks are running, if that has not been done yet.
  void await_cluster();

  // Around each pass of a loop over rows, which uses the shared arrays again.
  void begin_round(Expr number);
  void end_round(Expr more_follow);

 private:
  // A shared array for each value of some partials.
  class SharedPartials;

  void start_cluster();
  int member_step() const;
  Partials butterfly(Partials partials, int members);
  Partials join_places(const SharedPartials& shared, int count);
  Partials join_by_shuffles(Partials partials);
  Partials join_by_tree(const Partials& partials);
  Partials join_block(Partials partials);
  Partials join_cluster(Partials partials, Expr rank);

  const Context& c_;
  std::vector<int> mbarriers_;  // One for each join of the cluster that is still to come.
  Expr parity_;                 // Of their present phase.
  bool cluster_started_ = false;
  bool used_shared_ = false;
};

}  // namespace warpfold::lowering
