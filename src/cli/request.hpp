#pragma once

#include <atomic>

#include "cli/options.hpp"
#include "search/processes.hpp"

// From flags to where and how kernels run. All throw InputError.
namespace warpfold::cli {

Cache cache_of(const Options& options);
Runner runner_of(const Options& options);

// For a command that runs kernels: it needs a device, or a target that can be emulated.
Machine machine_to_run_on(const Options& options, const Problem& problem);

Processes processes_for(const Options& options, const Machine& machine, const Problem& problem,
                        const std::atomic<bool>* stop = nullptr);

}  // namespace warpfold::cli
