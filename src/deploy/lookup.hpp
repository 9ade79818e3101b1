#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "kernels/task.hpp"

namespace warpfold {

enum class Match { exact, nearest, by_default };

std::string_view name(Match match);

struct Answer {
  Config config;
  Match match = Match::by_default;
  std::optional<double> time_us;  // Only for an exact match.
  std::optional<Task> source;     // The tuned problem that the config is from.
  bool noisy = false;             // The config was chosen by disturbed timings.
};

// As find_machine, but the log may describe a named model that is not here: it may have no target
// file, or have been tuned with another back end than its usual one.
Machine find_machine(const std::filesystem::path& log, const KernelProvider& provider,
                     std::string_view target, std::string_view model);

// The log's best for this problem, else for the nearest one whose best can run it, else the default
// schedule. A file that is not there is an empty log, and is not made. A batch-invariant problem
// gets the same config for every batch.
Answer lookup(const std::filesystem::path& log, const KernelSpace& space, const GivenInputs& given,
              const Machine& machine, Cache cache);

}  // namespace warpfold
