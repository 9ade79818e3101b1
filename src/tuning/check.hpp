#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "tuning/processes.hpp"

namespace warpfold {

using CheckProgress = std::function<void(const Config&, const Outcome&)>;

struct CheckResult {
  std::vector<Outcome> outcomes;      // In the configs' order.
  std::vector<std::string> unproved;  // As Checker's.
};

// Holds each config against the reference. `progress` is called as each ends, by one thread at a
// time.
CheckResult check_configs(const KernelSpace& space, const GivenInputs& given,
                          std::span<const Config> configs, Runner runner,
                          const Processes& processes, std::uint64_t seed,
                          const CheckProgress& progress);

}  // namespace warpfold
