#pragma once

#include <vector>

#include "base/process.hpp"
#include "measure/candidate.hpp"
#include "measure/timer.hpp"

// Times kernels against each other without checking their results. It needs no reference, so it is
// quick enough to repeat at many shapes for kernels that were checked at others.
namespace warpfold {

struct Comparison {
  struct Entry {
    Candidate candidate;
    Problem fitted;  // The problem, with the dims that the candidate's plan has.
  };
  std::vector<Entry> entries;  // At least one.
  Cache cache = Cache::warm;
  double seconds = 0;  // For the samples. Slow kernels take longer.
};

// Runs in the worker. Returns an outcome for each entry, or throws DeviceError.
std::vector<Outcome> run_comparison(Device& device, const Signature& signature,
                                    const Comparison& comparison);

}  // namespace warpfold
