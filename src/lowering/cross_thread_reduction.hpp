#pragma once

#include "lowering/accumulator.hpp"

// Emits the all-reduce among the threads that share a row: by warp shuffles, through shared memory,
// or across the blocks of a cluster.
namespace warpfold::lowering {

// How a block's threads share rows.
struct ThreadGroups {
  int group = 1;  // The threads of each row.
  int rows = 1;
  bool shuffles = false;      // Otherwise they combine as a tree in shared memory.
  bool rows_fastest = false;  // Neighbouring threads have neighbouring rows.
  int lanes = 1;              // Each value has at least this many, or one that stands for them.
  int cluster = 1;            // The blocks that share each row.
  int cluster_parts = 1;      // How many partial results of a row each of those blocks sends.
  int cluster_joins = 0;      // How many calls of all_reduce will cross the cluster.
};

// A thread's place in its block, and the code that combines its partial results with the others'.
class CrossThreadReduction {
 public:
  CrossThreadReduction(const Context& c, const ThreadGroups& groups);

  Expr thread;         // Its index in the block. This and the next two are i32.
  Expr thread_in_row;  // Its index among the `group` threads of its row.
  Expr row_in_block;   // Its row's index among the block's `rows`.

  // Returns the combined result in every one of the row's threads, in the block or the cluster.
  // `rank` is the block's index in its cluster.
  Partials all_reduce(Partials partials, Expr rank);

  bool uses_shared_memory() const { return used_shared_; }

  // Waits until the cluster's other blocks are running, if that has not been done yet.
  void await_cluster();

  // A persistent kernel calls these around each iteration of its loop over rows, since the next one
  // reuses the shared arrays.
  void begin_round(Expr number);
  void end_round(Expr more_follow);

 private:
  // Partial results in shared memory, with an array for each of their values.
  class SharedPartials;

  void start_cluster();
  int thread_stride() const;
  int row_threads_in_warp() const;
  Partials butterfly(Partials partials, int threads);
  Partials merge_shared(const SharedPartials& shared, int count);
  Partials reduce_by_shuffles(Partials partials);
  Partials reduce_by_tree(const Partials& partials);
  Partials reduce_block(Partials partials);
  Partials reduce_cluster(Partials partials, Expr rank);

  const Context& c_;
  ThreadGroups groups_;
  // One for each reduction across the cluster that is yet to be emitted.
  std::vector<int> mbarriers_;
  Expr parity_;  // Of the mbarriers' current phase.
  bool cluster_started_ = false;
  bool used_shared_ = false;
};

}  // namespace warpfold::lowering
