#pragma once

#include <functional>
#include <vector>

#include "lowering/addressing.hpp"
#include "schedule/rowwise/write_combining.hpp"

namespace warpfold::lowering {

// Gathers a thread's stores to one run of each of some outputs in a ring on its stack, and streams
// whole cache lines from there. Places are offsets in elements, and the same in all the tensors.
class WriteCombiner {
 public:
  WriteCombiner(const Context& c, const WriteCombining& combining, Expr begin);

  // `stores` fills all from `begin`, where the last part ended, to `end`.
  void fill(Expr begin, Expr end, const std::function<void()>& stores);

  // Sends what is left of a run that ends here.
  void close(Expr end);

 private:
  struct Ring {
    int tensor;
    DType type;
    int line;           // In elements, as is the next.
    std::int64_t size;  // A part that starts inside may run on past it.
    int array;
    Expr sent;  // A variable: the start of the first line that has not been sent.
  };

  Expr read(const Ring& ring, Expr place) const;
  void send_lines(const Ring& ring, Expr end) const;
  void send_piece(const Ring& ring, Expr begin, Expr end) const;

  const Context& c_;
  Expr begin_;
  std::vector<Ring> rings_;
};

}  // namespace warpfold::lowering
