#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/options.hpp"
#include "search/processes.hpp"

// From flags to the values that the layers below take. All throw InputError.
namespace warpfold::cli {

struct Types {
  std::optional<DType> all;
  std::map<std::string, DType> single;
};

// "bf16,weight=f32"
Types parse_types(const Options& options);

// What --axis, --dims, --set and --dynamic say.
ProblemRequest request_without_tensors(const Options& options);

// With --shape, --strides, --dtype and --alignment too.
Problem problem_from_flags(const Signature& signature, const Options& options);

Cache cache_of(const Options& options);
Runner runner_of(const Options& options);

// For a command that runs kernels: it needs a device, or a target that can be emulated.
Machine machine_to_run_on(const Options& options, const Problem& problem);

Processes processes_for(const Options& options, const Machine& machine, const Problem& problem,
                        const std::atomic<bool>* stop = nullptr);

}  // namespace warpfold::cli
