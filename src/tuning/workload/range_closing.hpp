#pragma once

#include <functional>
#include <string_view>

#include "tuning/workload/scheduler.hpp"

// What follows a range's searches: its cross-evaluation, the choice of its kernel set, and the
// comparison with the fallbacks in each region.
namespace warpfold {

// Call it once the searches have closed and `summaries` is set, and again after each of the range's
// steps. Marks the next steps as due, or else fills in the result and returns true.
bool advance_range(JobState& state, const TuneSettings& settings,
                   const std::function<void(std::string_view)>& note);

void log_kernel_set(const JobState& state, const TuneSettings& settings);

}  // namespace warpfold
