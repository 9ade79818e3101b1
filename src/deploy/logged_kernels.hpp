#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "log/log.hpp"
#include "problem/size_limits.hpp"

// Lists the tuned kernels in a log, from which `lookup` and `export` choose. A shape range is
// tuned at some sample shapes, and keeps a kernel set: a few kernels that together serve it.
namespace warpfold {

// A config, with a problem that it was timed on.
struct LoggedKernel {
  // The task that it was timed on.
  const TaskSummary& point;
  // The task that it was compiled for. It differs from `point` only in a kernel set.
  const TaskSummary& home;
  std::string config;
  double time_us = 0;
  // Breaks ties between kernels whose problems are equally near the wanted one; the lowest wins.
  // The kernels of a set are ranked by their time at `point`, and newer sets come first.
  int rank = 0;
  bool noisy = false;
  bool in_set = false;
  // Where it was measured to beat the fallback: `point` itself, and the regions that are nearest to
  // it. Absent unless it is of a kernel set that has regions.
  std::optional<std::vector<SizeLimits>> faster_at;
};

// For a sample shape of a kernel set, lists that set's kernels, and for any other task, its winner.
// The tasks must be of one operator, and outlive the result.
std::vector<LoggedKernel> list_logged_kernels(const Log& log,
                                              const std::vector<TaskSummary>& tasks);

std::optional<Log> open_if_there(const std::filesystem::path& log);

}  // namespace warpfold
