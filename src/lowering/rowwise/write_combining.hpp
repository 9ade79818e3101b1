#pragma once

#include <functional>
#include <vector>

#include "lowering/rowwise/context.hpp"
#include "schedule/rowwise/write_combining.hpp"

// Emits the CPU's write-combining buffers, which turn unaligned stores into non-temporal stores of
// whole cache lines. schedule/rowwise/write_combining.hpp decides when they are used.
namespace warpfold::lowering {

// Collects a thread's stores to one contiguous run of each output in a circular buffer on its
// stack, and flushes whole lines from there. Offsets are in elements, and the same in all the
// outputs.
class WriteCombiner {
 public:
  WriteCombiner(const RowContext& c, const WriteCombining& combining, Expr begin);

  // Redirects the stores that `stores` emits into the buffers. They must write everything from
  // `begin`, where the last part ended, to `end`.
  void fill(Expr begin, Expr end, const std::function<void()>& stores);

  // Flushes the rest of the run, which ends at `end`.
  void close(Expr end);

 private:
  struct Buffer {
    int tensor;
    DType type;
    int line;           // Elements in a cache line.
    std::int64_t size;  // In elements. A part may overrun it, and is then copied to the front.
    int array;
    Expr flushed;  // A variable: the offset of the first line that is not flushed yet.
  };

  Expr read(const Buffer& buffer, Expr place) const;
  void flush_lines(const Buffer& buffer, Expr end) const;
  void flush_partial_line(const Buffer& buffer, Expr begin, Expr end) const;

  const RowContext& c_;
  Expr begin_;
  std::vector<Buffer> buffers_;
};

}  // namespace warpfold::lowering
