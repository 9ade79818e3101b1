#pragma once

#include <vector>

#include "lowering/cross_thread_reduction.hpp"
#include "lowering/rowwise/context.hpp"

// Divides a row among the blocks and threads that share it.
//
// A row is peeled into a body of whole vectors, which starts where the dominant tensor is aligned,
// and two edges: the head before it and the tail after it. The body is cut into a contiguous piece
// for each split. The threads of a split take its vectors round-robin, one each per iteration.
namespace warpfold::lowering {

// Whether a row of several dims is swept in two loops, the inner one over a run along the last dim.
// That spares each step the divisions that find its coordinates, and a mask.
bool sweeps_in_runs(const RowContext& c);

// The part of one row that one thread visits. With sweeps_in_runs, it describes one run, and its
// points have only the last dim.
class RowPartition {
 public:
  RowPartition(const RowContext& c, const CrossThreadReduction& cross_thread, Expr split,
               const Point& row);

  Expr least_iterations;     // Every thread of the split has at least this many.
  Expr iterations;           // No thread of the split has more.
  Expr busy_splits;          // Only this many splits, the first ones, have any work.
  std::vector<Point> edges;  // This thread's steps in the head and the tail.

  // The thread's step in the body. Without `guarded`, it is assumed to be in bounds.
  Point step(Expr iteration, bool guarded) const;

 private:
  void find_head(const Point& row, Expr length);
  void add_edges(Expr split, Expr vectors, Expr tail);

  const RowContext& c_;
  std::vector<int> dims_;
  Expr thread_in_row_;
  Expr begin_;             // Where the row starts along the reduced dim.
  Expr head_;              // The head's length, in elements.
  Expr split_iterations_;  // Iterations per thread in a split's piece.
  Expr start_;             // The split's first vector in the body.
  Expr end_;               // The number of vectors in the body.
};

}  // namespace warpfold::lowering
