#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "log/log.hpp"

namespace warpfold {

// A whole log, in a fixed number of queries, where Log::summaries takes several for each task.
struct Survey {
  // Another operator that shares a task with the one that the task names.
  struct Alias {
    std::string op;
    std::string label;
  };
  std::vector<TaskSummary> tasks;         // In Log's order. Their `last_run` is not read.
  std::map<TaskId, std::size_t> places;   // Of the tasks.
  std::map<std::string, TaskId> recipes;  // For each meaning, a task that has one.
  std::map<TaskId, std::vector<Alias>> aliases;
};

// It gets a trial's config, status, message and first time. `ended` only tells which came first.
using TrialVisitor = std::function<void(TaskId task, std::int64_t ended, const Trial& trial)>;

// Trials come task by task, in the order of the file. Without a visitor they are not counted.
// They are read beside the tasks, so if the log grows meanwhile, either may be a moment ahead.
Survey survey_log(const std::filesystem::path& path, const TrialVisitor& visit = {});

}  // namespace warpfold
