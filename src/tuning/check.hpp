#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "tuning/processes.hpp"

// Compiles configs and checks their results against the reference, without timing or logging them.
namespace warpfold {

using CheckProgress = std::function<void(const Config&, const Outcome&)>;

struct CheckResult {
  std::vector<Outcome> outcomes;      // In the configs' order.
  std::vector<std::string> unproved;  // See Checker::unproved.
};

// `progress` is called after each config, by one thread at a time.
CheckResult check_configs(const KernelSpace& space, const GivenInputs& given,
                          std::span<const Config> configs, Runner runner,
                          const Processes& processes, std::uint64_t seed,
                          const CheckProgress& progress);

}  // namespace warpfold
