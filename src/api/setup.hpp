#pragma once

#include <warpfold/warpfold.hpp>

#include "tuning/processes.hpp"

// Turns a public Setup into the machine and the child processes that kernels run on. All throw
// InputError.
namespace warpfold {

inline Cache cache_of(const tuning::Setup& setup) { return static_cast<Cache>(setup.cache); }

// For a command that runs kernels: it needs a device, or a target that can be emulated.
Machine machine_to_run_on(const tuning::Setup& setup, Runner runner, const Provider& op,
                          const Problem& problem);

std::string command_of(const tuning::Setup& setup);
Processes processes_for(const tuning::Setup& setup, const Machine& machine, Runner runner,
                        const Problem& problem);

tuning::Subject subject_of(const Provider& op, std::string label, const Machine& machine);

// The problem's provider: that of its file, or with `generated` that of the file's formulas.
Provider provider_of(const tuning::Problem& asked);

// A user's own kernel runs on one kind of device, which is then the default target. Where that is
// absent and `needs_device` is false, a common GPU of the kind stands in.
std::string target_for(const tuning::Setup& setup, const KernelProvider& op, bool needs_device);

void require_positive(std::string_view flag, std::optional<double> value);

}  // namespace warpfold
