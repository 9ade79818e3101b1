#pragma once

#include <warpfold/problem.hpp>

namespace warpfold::tuning {

// What `tune` is about to do.
struct Step {
  // A problem with ranges has a search at each of its points, then a race of the winners at each.
  // With `seconds`, or on several GPUs, the trials of searches that have begun come in any order.
  enum class Kind { problem, search, race };
  Kind kind = Kind::problem;
  Subject subject;
  std::size_t number = 1;  // From 1, among `count` problems or points.
  std::size_t count = 1;
  std::optional<std::int64_t> schedules;  // The size of the space, if one is searched now.
};

// What one run of a model spends on some of its problems: the sum of their counts times their
// times. A problem with ranges has the mean of its points.
struct Total {
  double default_time_us = 0;
  double time_us = 0;
};

struct TuneProgress {
  Trial trial;            // Already in the log.
  Config varying;         // Its knobs that have more than one value in the space.
  std::int64_t done = 0;  // At this problem or point, with those that were in the log.
  std::optional<std::int64_t> total;
  std::optional<double> best_us;
  bool improved = false;
  Subject subject;  // The problem or point.
  std::optional<double> seconds_left;
  Total so_far;  // Of the problems that are timed by now.
};

// One of several parts of the work, for processes that do not talk to each other. Several problems
// are dealt out whole. One exact problem has its space and its trials divided.
struct Shard {
  std::int64_t number = 1;  // From 1.
  std::int64_t count = 1;
};

struct TuneOptions {
  std::optional<std::int64_t> trials{};  // For each problem or point, counting those in the log.
  std::optional<double> seconds{};       // For all of them together.
  std::optional<int> kernels{};          // The most to keep for a problem with ranges.
  std::string strategy{};                // Empty: the first of `strategies()`.
  std::uint64_t seed = 0;
  std::filesystem::path record{};  // Also write one exact problem's trials here, for `replay`.
  std::function<void(const Step&)> on_step{};
  std::function<void(const TuneProgress&)> on_trial{};
  Shard shard{};
  // Only check the problems, with no device and no log. A result has `subject`, `index` and
  // `count`.
  bool dry_run = false;
  std::vector<int> gpus{};  // By DeviceInfo::index. Empty: all of the setup's model.
  // What the run does next, such as "searching sum 8x64 f32 axis 1", for a line of status.
  std::function<void(std::string_view)> on_phase{};
};

struct Tuned {
  struct Kernel {
    Config config;
    std::string compiled_for;  // The point.
    Config varying;
  };
  struct Point {
    std::string problem;
    std::size_t kernel = 0;  // The one that serves it.
    double time_us = 0;      // Of that kernel,
    double best_us = 0;      // and of the fastest one tried there, kept or not.
    std::optional<double> default_time_us;
  };
  // A part of a range, in which the kernels are timed against the untuned fallback.
  struct Region {
    std::string sizes;                  // "m=5..16 n=17..24"
    std::optional<std::size_t> kernel;  // The one that serves it. Absent for the fallback.
    std::optional<double> speedup;      // Over the fallback. Absent if it was not measured.
  };

  Subject subject;
  std::int64_t measured = 0;  // New trials.
  std::int64_t reused = 0;    // Trials found in the log.
  std::int64_t failed = 0;    // Of both.
  bool interrupted = false;
  std::string failure;  // Why there is no result. Only a list of problems is answered so.

  // Of a problem with no range. Those that were not measured are absent.
  std::optional<Config> config;
  std::optional<double> time_us;
  std::optional<double> default_time_us;
  std::optional<double> copy_gbps;
  std::optional<std::int64_t> bytes;
  std::string comparison;  // The default and the best side by side, as text.

  // Of a problem with ranges, or a batch-invariant one.
  std::vector<Kernel> kernels;
  std::vector<Point> points;

  std::size_t index = 0;       // Of its problem, among those that were given.
  std::int64_t count = 1;      // That problem's.
  std::optional<Total> total;  // Absent unless both its times were measured.
  bool noisy = false;          // Timings of this run, or those that it reused, were disturbed.
  std::string reference;       // As in Checked.

  std::vector<Region> regions;  // Of a problem with ranges, unless it is batch-invariant.
};

// Both resume from the log. The second checks all of the shard's problems before it tunes any, and
// gives a result for each. The first throws NoResult if the shard has nothing to do.
Tuned tune(const Problem& problem, const TuneOptions& options = {}, const Setup& setup = {});
std::vector<Tuned> tune_all(const std::vector<Problem>& problems, const TuneOptions& options = {},
                            const Setup& setup = {});

}  // namespace warpfold::tuning
