#pragma once

#include <cmath>

#include "space/configs.hpp"
#include "tuning/tune.hpp"

namespace warpfold {

// A T1 file's budget applies if it is the only problem, and the caller has set none.
inline void take_own_budget(const std::vector<Job>& jobs, TuneSettings& settings) {
  if (jobs.size() != 1 || jobs[0].points.size() != 1) return;
  if (settings.trials || settings.seconds || settings.strategy == "exhaustive") return;
  const KernelSpace& space = jobs[0].points[0].space;
  const UserKernel* kernel = space.provider().user_kernel();
  if (kernel == nullptr) return;
  if (kernel->seconds) settings.seconds = Seconds(*kernel->seconds);
  if (!kernel->trials && !kernel->share) return;
  const auto all = static_cast<double>(count_configs(space));
  const double most =
      std::min({all, kernel->trials.value_or(all), kernel->share.value_or(1) * all});
  settings.trials = std::max<std::int64_t>(1, std::llround(most));
}

}  // namespace warpfold
