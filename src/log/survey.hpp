#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "log/log.hpp"

// Reads a whole log in bulk, for reports. It takes a fixed number of queries, where Log::summaries
// takes several for each task.
namespace warpfold {

struct Survey {
  // An operator that shares a task but is not the one in Task::op.
  struct Alias {
    std::string op;
    std::string label;
  };
  std::vector<TaskSummary> tasks;        // In the order of Log::summaries, but without `last_run`.
  std::map<TaskId, std::size_t> places;  // Each task's position in `tasks`.
  std::map<TaskId, std::vector<Alias>> aliases;
};

// Only the trial's config, status, message and original time are set. `ended` is for ordering
// trials; it is not a time in any unit.
using TrialVisitor = std::function<void(TaskId task, std::int64_t ended, const Trial& trial)>;

// Calls `visit` for each trial, task by task, in the order of the file. Without a visitor,
// TaskSummary::counts stay 0. Trials and tasks are read on separate connections, so if the log is
// growing, one may be slightly ahead of the other.
Survey survey_log(const std::filesystem::path& path, const TrialVisitor& visit = {});

// For each meaning, a task that has a recipe.
std::map<std::string, TaskId> survey_recipes(const std::filesystem::path& path);

}  // namespace warpfold
