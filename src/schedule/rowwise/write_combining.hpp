#pragma once

#include <cstdint>
#include <vector>

#include "schedule/rowwise/geometry.hpp"

// Decides whether a CPU schedule uses a write-combining buffer.
// lowering/rowwise/write_combining.hpp emits the code.
//
// A non-temporal store must fill a whole cache line. If rows are not whole lines, a thread that
// writes one contiguous run of an output can collect its stores on its stack, and stream full lines
// from there.
namespace warpfold {

// How a thread's run of output is written: one part at a time, with full lines flushed after each.
struct WriteCombining {
  enum class Parts {
    none,
    tiles,  // The run is a block's output. A part is the tiles that its thread takes at once.
    steps,  // The run is the output of the tiles taken at once. A part is a batch of their steps.
  };
  Parts parts = Parts::none;
  std::int64_t largest_part = 0;  // In elements.
  std::vector<int> tensors;  // The buffered outputs. All are dense, with the same order of dims.
};

// `parts` is none unless the schedule streams its stores, and both needs and allows a buffer.
WriteCombining find_write_combining(const Geometry& g);

// The value of `rows` that makes a block's run long enough to be worth buffering, or 1 if none
// does.
int rows_for_write_combining(const StageProfile& p);

}  // namespace warpfold
