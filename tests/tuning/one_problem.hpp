#pragma once

#include "base/error.hpp"
#include "tuning/tune.hpp"

namespace warpfold {

// Tunes one exact problem. Its failure is a NoResult.
inline TuneResult tune_one(const KernelSpace& space, const Machine& machine,
                           const Processes& processes, const TuneSettings& settings,
                           const std::function<void(const TuneProgress&)>& progress) {
  const TuneListener listener{[](auto...) {},
                              [&](auto, const auto&, const TuneProgress& now) { progress(now); },
                              [](auto) {}};
  TuneResult result =
      tune_jobs({{{make_tuning_task(space, {}, machine, processes, settings.cache)}}}, settings,
                listener)
          .front();
  if (!result.failure.empty()) throw NoResult(result.failure);
  return result;
}

}  // namespace warpfold
