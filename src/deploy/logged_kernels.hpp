#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "log/log.hpp"

// What a log has to give, for `lookup` and `export` alike.
namespace warpfold {

// A kernel, for the problem that it was timed on.
struct LoggedKernel {
  const TaskSummary& point;
  const TaskSummary& home;  // What it was compiled for. It differs only in a cover.
  std::string config;
  double time_us = 0;
  int rank = 0;  // Among offers for problems that are equally near, the lowest is preferred.
  bool noisy = false;
};

// The tasks are of one operator, and must outlive the offers. A point of a cover offers that
// cover's kernels, and any other task its winner.
std::vector<LoggedKernel> list_logged_kernels(const Log& log,
                                              const std::vector<TaskSummary>& tasks);

std::optional<Log> open_if_there(const std::filesystem::path& log);

}  // namespace warpfold
