#pragma once

#include <vector>

#include "lowering/cross_thread_reduction.hpp"

namespace warpfold::lowering {

// The part of one row that one thread visits. A row is a body of whole vectors, which starts where
// the lead tensor is aligned, and its edges: what is left before and after. The body is cut into a
// stretch for each split, and a stretch's threads take its vectors in turn.
class RowPartition {
 public:
  RowPartition(const Context& c, const CrossThreadReduction& cross_thread, Expr split,
               const Point& row);

  Expr sure_turns;   // Every member has at least so many.
  Expr turns;        // No member has more.
  Expr busy_splits;  // The first so many splits have all the work.
  std::vector<Point> edges;

  Point step(Expr turn, bool guarded) const;

 private:
  void find_head(const Point& row, Expr length);
  void add_edges(Expr split, Expr vectors, Expr tail);

  const Context& c_;
  Expr member_;
  Expr begin_;
  Expr head_;
  Expr stretch_;  // In turns.
  Expr start_;
  Expr end_;
};

}  // namespace warpfold::lowering
