#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "log/log.hpp"
#include "tuning/processes.hpp"
#include "tuning/shard.hpp"

namespace warpfold {

inline constexpr int kDefaultKernels = 12;
inline constexpr std::int64_t kDefaultTrialsPerPoint = 30;

struct TuneSettings {
  std::filesystem::path log;
  Cache cache = Cache::cold;
  std::string strategy;
  std::uint64_t seed = 0;
  // With neither budget, it is at most kDefaultTrials, or the whole space for `exhaustive`.
  std::optional<std::int64_t> trials;  // For each problem or point, counting those in the log.
  std::optional<Seconds> seconds;      // For all together.
  Shard shard;                 // Of the space and the trials. One of several holds no final.
  std::optional<int> kernels;  // The most to keep for a range.
};

// One problem to search, with all that it takes.
struct TuningTask {
  KernelSpace space;
  Task task;
  DeviceInfo device;
  Processes processes;
  // Called as each worker starts, so that a workload's data need not all be in memory.
  std::function<GivenInputs()> given;
};

// Throws InputError if the problem has nothing to time.
TuningTask assign(KernelSpace space, GivenInputs given, const Machine& machine, Processes processes,
                  Cache cache);
void require_outputs(const Problem& problem);

// One problem of a workload.
struct Job {
  std::vector<TuningTask> points;    // The problem itself, or the points of its ranges,
  std::optional<std::string> range;  // which then have this label.
  double count = 1;                  // How often the model runs it.
};

struct TuneProgress {
  const Trial& trial;  // Already in the log.
  const Config& config;
  std::int64_t done;                  // With those that were there before.
  std::optional<std::int64_t> total;  // Absent if only time limits the run.
  std::optional<double> best_us;
  bool improved;
  std::string_view noise;  // A warning, or nothing.
  std::optional<Seconds> left;
  double model_default_us = 0;  // Over the jobs that are timed by now, weighted by their counts.
  double model_best_us = 0;
};

// Each is called by one thread at a time.
struct TuneListener {
  // Before the search at a point, and again, with `racing`, before a range's kernels race there.
  std::function<void(std::size_t job, std::size_t point, bool cross_evaluating)> begin;
  std::function<void(std::size_t job, const KernelSpace&, const TuneProgress&)> trial;
  std::function<void(std::string_view)> note;
};

// The few size-generic kernels that serve a range.
struct RangeResult {
  struct Kernel {
    std::string config;
    std::string home;  // The label of the problem that it was compiled for.
  };
  struct Point {
    TaskSummary summary;
    std::size_t kernel = 0;  // The one that serves it.
    double time_us = 0;      // Of that kernel, and of the fastest one that raced.
    double best_us = 0;
    std::optional<double> default_us;
  };
  std::vector<Kernel> kernels;
  std::vector<Point> points;
  bool noisy = false;
};

struct TuneResult {
  TaskSummary summary;       // Of an exact problem.
  RangeResult range_result;  // Of a range, unless it was interrupted.
  std::int64_t measured = 0;
  std::int64_t reused = 0;
  bool interrupted = false;
  bool noisy = false;
  std::string failure;
};

// For a task whose trials all failed: how many did, by status.
std::string why_no_best(const TaskSummary& summary, const std::filesystem::path& log);

// Tunes the jobs, which are all for one machine, on all of its cards, resuming from the log. No
// trial or task enters the log before a worker has taken its problem.
std::vector<TuneResult> tune_jobs(const std::vector<Job>& jobs, const TuneSettings& settings,
                                  const TuneListener& listener);

}  // namespace warpfold
