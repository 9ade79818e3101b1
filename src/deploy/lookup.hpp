#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "kernels/task.hpp"

// Finds the best known config for a problem in a log, without compiling or running anything.
namespace warpfold {

enum class Match { exact, nearest, by_default };

std::string_view name(Match match);

struct Answer {
  Config config;
  Match match = Match::by_default;
  std::optional<double> time_us;  // Only for an exact match.
  std::optional<Task> source;     // The tuned problem that the config is from.
  bool noisy = false;             // The config was chosen in a noisy run.
};

// Like the plain find_machine, but a named device that is not in this machine takes its target from
// the log if it was tuned there. It may have no target file, or have been tuned with an unusual
// back end.
Machine find_machine(const std::filesystem::path& log, const KernelProvider& provider,
                     std::string_view target, std::string_view model);

// Returns the logged winner for this problem, or else that of the nearest problem of similar sizes
// whose config is valid here, or else the default schedule. A missing file counts as an empty log,
// and is not created. A batch-invariant problem gets the same config for every batch size.
Answer lookup(const std::filesystem::path& log, const KernelSpace& space, const GivenInputs& given,
              const Machine& machine, Cache cache);

}  // namespace warpfold
