#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "log/log.hpp"
#include "tuning/processes.hpp"
#include "tuning/ranges/sample_shapes.hpp"
#include "tuning/shard.hpp"

// The entry point of tuning. A caller makes a TuningTask for each problem or sample shape, groups
// them into Jobs, and passes those to tune_jobs. A "point" is one sample shape of a shape range.
namespace warpfold {

inline constexpr int kDefaultKernels = 12;
inline constexpr std::int64_t kDefaultTrialsPerPoint = 30;

struct TuneSettings {
  std::filesystem::path log;
  Cache cache = Cache::cold;
  std::string strategy;
  std::uint64_t seed = 0;
  // With neither budget, a search runs at most kDefaultTrials trials (kDefaultTrialsPerPoint at a
  // point), except that `exhaustive` runs the whole space of an exact problem.
  std::optional<std::int64_t> trials;  // Per problem or point, logged trials included.
  std::optional<Seconds> seconds;      // For all jobs together.
  // This process's part of the space and of the trials. With several shards, no final is run.
  Shard shard;
  std::optional<int> kernels;  // The largest size of a range's kernel set.
};

// One problem to search, with everything needed to compile and measure its candidates.
struct TuningTask {
  KernelSpace space;
  Task task;
  DeviceInfo device;
  Processes processes;
  // Loads the user's input data. It is called as each worker starts, so that a workload's data need
  // not all be in memory at once.
  std::function<GivenInputs()> given;
};

// Both throw InputError if the problem has no output elements, and so nothing to time.
TuningTask make_tuning_task(KernelSpace space, GivenInputs given, const Machine& machine,
                            Processes processes, Cache cache);
void require_outputs(const Problem& problem);

// One entry of a workload: an exact problem or a shape range.
struct Job {
  std::vector<TuningTask> points;    // The exact problem, or the range's sample shapes.
  std::optional<std::string> range;  // The range's label. Absent for an exact problem.
  double count = 1;                  // How often the model runs it.
  // Absent for an exact problem, and for a batch-invariant one, which no fallback can stand in for.
  std::optional<ShapeRange> shapes;
};

// Reported after each trial.
struct TuneProgress {
  const Trial& trial;  // Already in the log.
  const Config& config;
  std::int64_t done;                  // Trials so far, logged ones included.
  std::optional<std::int64_t> total;  // Absent if only time limits the run.
  std::optional<double> best_us;
  bool improved;
  std::string_view noise;  // A warning about noisy timings, or empty.
  std::optional<Seconds> left;
  // The model's time with default and with best schedules: the sum over the jobs that have been
  // timed so far, weighted by their counts.
  double model_default_us = 0;
  double model_best_us = 0;
};

// Callbacks, of which only one runs at a time.
struct TuneListener {
  // Called before the search at a point, and again, with `cross_evaluating` set, before a range's
  // kernels are cross-evaluated there.
  std::function<void(std::size_t job, std::size_t point, bool cross_evaluating)> begin;
  std::function<void(std::size_t job, const KernelSpace&, const TuneProgress&)> trial;
  std::function<void(std::string_view)> note;
  // Says what the run does next. `is_required` is set for work that no time budget cuts short.
  std::function<void(std::string_view text, bool is_required)> phase = [](auto, bool) {};
  // Called if the defaults that remain are expected to take this long, and so to pass the budget.
  std::function<void(std::size_t defaults, Seconds)> overrun = [](auto, auto) {};
};

// The kernel set of a shape range, and how it does at each sample shape.
struct RangeResult {
  struct Kernel {
    std::string config;
    std::string home;  // The label of the problem that it was compiled for.
  };
  struct Point {
    TaskSummary summary;
    std::size_t kernel = 0;  // The index of the kernel that serves this shape.
    double time_us = 0;      // That kernel's time.
    // The fastest time here among the cross-evaluated kernels. If the set was read from the log,
    // only its own kernels count.
    double best_us = 0;
    std::optional<double> default_us;
  };
  struct Region {
    std::string label;                  // "m=5..16 n=17..24"
    std::optional<std::size_t> kernel;  // Absent where the fallback serves.
    std::optional<double> speedup;      // Over the fallback. Absent if it was not measured.
  };
  std::vector<Kernel> kernels;
  std::vector<Point> points;  // Without those that no kept kernel was timed at.
  std::vector<Region> regions;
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

// An error message for a task whose trials all failed: their counts by status, each with its
// commonest cause.
std::string why_no_best(const TaskSummary& summary, const std::filesystem::path& log);

// Tunes the jobs on all the GPUs of their machine, resuming from the log. All jobs must be for the
// same machine. Nothing is logged for a task until a worker has set up its problem.
std::vector<TuneResult> tune_jobs(const std::vector<Job>& jobs, const TuneSettings& settings,
                                  const TuneListener& listener);

}  // namespace warpfold
