#pragma once

#include <vector>

#include "lowering/expression.hpp"
#include "lowering/rowwise/context.hpp"

// Emits software prefetches for the CPU. The hardware's prefetcher follows neither a gather nor a
// large stride, and is idle while a cached row is swept again.
namespace warpfold::lowering {

// Prefetches what a thread will load `prefetch` KiB from now: further along its row, or in a later
// row.
class Prefetcher {
 public:
  // `tiles` has the number of the tile behind each of `rows`. `count` is the number of all tiles.
  Prefetcher(const RowContext& c, std::vector<Values>& rows, const std::vector<Expr>& tiles,
             Expr count);

  // Emits the prefetches that go with one step of one of the thread's rows, if there are any.
  void emit(std::size_t sweep, std::size_t row, const Point& step);

 private:
  void prefetch_inputs(Values& row, const Point& step, const std::vector<NodeId>& loads) const;
  void prefetch_outputs(Position where) const;

  const RowContext& c_;
  std::vector<Values>& rows_;
  std::vector<NodeId> loads_;
  // The distance: in steps along the row, or in the thread's batches of rows.
  std::int64_t ahead_ = 0;
  std::vector<Values> next_;  // The rows that far ahead. Empty if it looks along the current row.
};

}  // namespace warpfold::lowering
