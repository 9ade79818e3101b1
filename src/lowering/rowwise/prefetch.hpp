#pragma once

#include <vector>

#include "lowering/expression.hpp"

namespace warpfold::lowering {

// Asks the CPU's cache for what a thread will load `prefetch` KiB from now. The hardware's own
// prefetcher follows neither a gather nor a large stride, and rests while a cached row is swept.
class Prefetcher {
 public:
  // `tiles` numbers the thread's rows, of `count` in all.
  Prefetcher(const Context& c, std::vector<Values>& rows, const std::vector<Expr>& tiles,
             Expr count);

  void ask(std::size_t sweep, std::size_t row, const Point& step);

 private:
  void ask_at(Values& row, const Point& step, const std::vector<NodeId>& loads) const;
  void ask_outputs(Position where) const;

  const Context& c_;
  std::vector<Values>& rows_;
  std::vector<NodeId> loads_;
  std::int64_t turns_ = 0;  // How far ahead it looks: in steps of a row, or in the thread's tiles.
  std::vector<Values> next_;  // In the second case, the rows there.
};

}  // namespace warpfold::lowering
