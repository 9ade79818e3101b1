#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

// Describes a config in plain English, for reports.
namespace warpfold {

// Enough of a stage to tell which knobs have an effect on it.
struct StageOutline {
  bool reduces = true;
  std::size_t sweeps = 0;         // The count of sweeps with passes=separate.
  std::size_t online_sweeps = 0;  // The same with passes=online.
};

// Returns a sentence for each stage of a logged config. Knobs at their least value are left out,
// and unknown ones are quoted as they are. If `outlines` is empty, whatever depends on the operator
// is left out too.
std::string explain_schedule(std::string_view config, bool on_cpu,
                             std::span<const StageOutline> outlines);

}  // namespace warpfold
