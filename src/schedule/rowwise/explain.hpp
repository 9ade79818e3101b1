#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace warpfold {

// Enough of a stage to tell which knobs have an effect on it.
struct StageOutline {
  bool reduces = true;
  std::size_t sweeps = 0;  // With passes=separate, and with passes=online.
  std::size_t online_sweeps = 0;
};

// A sentence for each stage of a logged config. It leaves out knobs at their least value, and
// quotes unknown ones. With no outlines, it also leaves out whatever depends on the operator.
std::string explain_schedule(std::string_view config, bool on_cpu,
                             std::span<const StageOutline> outlines);

}  // namespace warpfold
