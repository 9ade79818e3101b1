#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

// Merges tuning logs, such as those of a job's shards or of several machines.
namespace warpfold {

struct MergeResult {
  std::int64_t new_tasks = 0;
  std::int64_t new_trials = 0;
  std::int64_t tasks = 0;
  std::int64_t trials = 0;
  std::int64_t unsettled = 0;  // The sources' tasks that now need a final to pick their winner.
};

// Reads all the sources, and then adds them to the target in one transaction. The result does not
// depend on the order or grouping of merges, and repeating one changes nothing. Throws InputError.
MergeResult merge_logs(const std::filesystem::path& target,
                       std::span<const std::filesystem::path> sources);

}  // namespace warpfold
