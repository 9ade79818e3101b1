#pragma once

#include <cstdint>
#include <vector>

#include "schedule/rowwise/geometry.hpp"

namespace warpfold {

// The CPU streams only whole cache lines. Where rows are ragged, a thread that fills one unbroken
// run of its outputs, part by part, can gather the parts on its stack and stream from there.
struct WriteCombining {
  enum class Parts {
    none,
    tiles,  // The run is a block's, and a part is the tiles that its thread takes at once.
    steps,  // The run is those tiles', and a part is the steps that the thread takes at once.
  };
  Parts parts = Parts::none;
  std::int64_t largest_part = 0;  // In elements.
  std::vector<int> tensors;       // All are dense, in one order.
};

// What stream=stores comes to under the schedule's other knobs.
WriteCombining find_write_combining(const Geometry& g);

// The `rows` that makes a block's run long enough to spool; 1 if no `rows` does.
int rows_for_write_combining(const StageProfile& d);

}  // namespace warpfold
