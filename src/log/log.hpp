#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/outcome.hpp"

// The tuning log: an SQLite file that records every task and trial, the winners, and what is needed
// to compile them again. It is the counterpart of TVM's tuning database.
namespace warpfold {

using TaskId = std::int64_t;
using RunId = std::int64_t;

// Times are comparable only between trials whose keys are equal.
struct TaskKey {
  std::string meaning;  // A hash of the operator's checked form.
  std::string problem;  // The bound problem: sizes, strides, types and alignment.
  std::string cache;    // "cold" or "warm"
  std::string backend;  // "cpu", "nvptx", "cuda", "rocm" or "opencl"
  std::string device;   // The device's model.
  std::string arch;     // "sm_90". Some drivers give several architectures one name.
  int units = 0;        // Multiprocessors or threads, so that a MIG slice is a different device.
  int generator = 0;    // The code generator's version.

  auto operator<=>(const TaskKey&) const = default;
};

// What lookups, priors and reports compare problems by. All of it follows from the task's key.
struct ProblemTraits {
  std::string plain_problem;  // The key's `problem`, without the patterns of given indices.
  std::string dtype;
  bool batch_invariant = false;
  int densest_index = -1;  // Along which the first tensor has its least stride; -1 if it has none.
  // For each tensor that varies at all, a set of indices with a bit for each: those
  // that it varies along, and those along which its elements are neighbours in memory.
  std::vector<std::int64_t> varying_indices;
  std::vector<std::int64_t> contiguous_indices;
  std::vector<std::int64_t>
      patterns;  // The skew and the jump of each given index or offsets input.

  bool operator==(const ProblemTraits&) const = default;
};

// One problem on one device: its key, and the details that reports and lookups need.
struct Task {
  TaskKey key;
  std::string op;                   // The first operator that was tuned for it.
  std::string label;                // "4096x1024 f32 axis 1"
  std::vector<std::int64_t> sizes;  // The extent of each index, for finding near problems.
  std::int64_t bytes = 0;           // The least that a kernel must read and write.
  ProblemTraits traits;
};

// What reports need to know of a task's space, which takes too long to enumerate again.
struct SpaceOutline {
  std::optional<std::int64_t> configs;  // The trials of an exhaustive search. Absent if unknown.
  std::string constants;                // The knobs that have only one value: "rows=1,waves=0".

  bool operator==(const SpaceOutline&) const = default;
};

// What it takes to compile a task's trials again, on any machine. The log treats it as text.
struct Recipe {
  std::string source;   // The operator's file.
  std::string problem;  // The bound problem, as JSON.
  std::string target;   // The target with the device's own figures, as JSON.

  bool operator==(const Recipe&) const = default;
};

// Records that `tune` asked for a task on behalf of an operator. Operators that differ only in
// their names and defaults share a task, and each has its own Use.
struct Use {
  TaskId task = 0;
  std::string op;
  std::string label;    // The task's label, written with this operator's names.
  std::string source;   // The operator's file.
  std::string scalars;  // Those set to a value other than their default: "eps=1e-06".
};

// One run of `tune`.
struct Run {
  std::string host;
  std::string driver;
  std::string strategy;
  std::uint64_t seed = 0;
  std::optional<double> copy_gbps;  // The device's measured copy bandwidth, read plus written.
};

// The outcome of compiling, checking and timing one config.
struct Trial {
  std::string config;  // "reduce=warp,group=32,...": every knob, in a fixed order.
  std::string code;    // A hash of the generated code; empty if there was none.
  Outcome outcome;
  Resources resources;
  double compile_ms = 0;
  bool is_default = false;
  bool in_doubt = false;  // It failed, but possibly through a fault of the machine.
  bool noisy = false;     // Its run was noisy. Set when reading; ignored when writing.
};

// A config's time in a final, in which the fastest trials are timed again in turns.
struct Retiming {
  std::string config;
  double time_us = 0;
  double spread_us = 0;
};

// A few kernels with symbolic sizes that together serve a shape range. Each is a trial of one
// sample shape's task, and was cross-evaluated at the other sample shapes that its guard accepts.
struct KernelSet {
  struct Timing {
    TaskId point = 0;  // The sample shape at which it was timed.
    TaskId home = 0;   // The sample shape for which it was tuned.
    std::string config;
    double time_us = 0;
    int rank = 0;  // Among the kernels at this sample shape; 0 is preferred.
  };
  // A part of the range, in which kernels of the set were timed against the untuned fallback.
  struct Region {
    std::vector<std::int64_t> least;  // By index, as is `most`.
    std::vector<std::int64_t> most;
    TaskId point = 0;    // The nearest sample shape.
    TaskId home = 0;     // With `config`, the kernel that serves it, which has a timing at `point`.
    std::string config;  // Empty if the fallback serves it.
    std::optional<double> speedup;  // Over the fallback. Absent until the region is measured.

    bool operator==(const Region&) const = default;
  };
  std::string label;  // "1..4096x16..16384 f32 axis 1"
  std::vector<Timing> timings;
  bool noisy = false;
  // By sample shape, where it was measured. It is infinite if no fallback runs that shape.
  std::map<TaskId, double> fallback_us;
  // Together they are the whole range. A batch-invariant set has none, since it serves everywhere.
  std::vector<Region> regions;
};

// The part of a task that is quick to read for every task of a large log.
struct TaskSize {
  TaskId id = 0;
  std::vector<std::int64_t> sizes;
  std::int64_t bytes = 0;
  bool batch_invariant = false;
};

struct TaskSummary {
  TaskId id = 0;
  Task task;
  // `best` is the fastest winner of the finals that are not superseded or, with no final, the
  // fastest correct trial. Both trials have their times from the SQL view `timings`.
  std::optional<Trial> best;
  std::optional<Trial> default_trial;
  std::optional<double> copy_gbps;  // From the last run that measured it.
  std::string last_run;             // When the last run started, in UTC; empty if there is none.
  std::array<std::int64_t, kStatusNames.size()> counts{};
  bool noisy = false;  // The best trial was chosen and timed in a noisy run.
  SpaceOutline space;  // As stored with its recipe.
};

// The SQLite log. Each write is committed before it returns. Every failure is an InputError that
// names the file and the cause. One thread uses a Log at a time; many may be open on one file.
class Log {
 public:
  // Creates it if absent. Once `stop` is set, a long wait for a lock throws Interrupted.
  static Log open_for_writing(const std::filesystem::path& path,
                              const std::atomic<bool>* stop = nullptr);
  // Never makes a file, and changes one only to undo the half-done write of a killed process.
  static Log open_for_reading(const std::filesystem::path& path,
                              const std::atomic<bool>* stop = nullptr);
  Log(Log&&) noexcept;
  Log& operator=(Log&&) noexcept;
  ~Log();

  TaskId add_task(const Task& task);  // Returns the existing task if the key is known.
  RunId add_run(TaskId task, const Run& run);
  void mark_noisy(RunId run);
  // A config already in the task is left as it is, unless it is in doubt.
  void add_trial(RunId run, const Trial& trial);
  // Marks each correct trial of the task that has this code hash as failed, with `failure`.
  void overturn(TaskId task, const std::string& code, const Outcome& failure);
  void forget_doubtful(TaskId task);  // Drops the trials that are in doubt.
  // The winner is one of the finalists, and each must have a correct trial in the task.
  void add_final(RunId run, const std::vector<Retiming>& finalists, const std::string& winner);
  void set_recipe(TaskId task, const Recipe& recipe, const SpaceOutline& space = {});
  void add_use(const Use& use);  // It becomes the latest use of that operator name.
  // Replaces an earlier kernel set with the same label, operator, device and cache mode. Each
  // kernel must be a correct trial of its `home` task.
  void add_kernel_set(const KernelSet& kernel_set);

  std::optional<Recipe> recipe(TaskId task) const;
  std::vector<Use> uses() const;                                         // The latest first.
  std::vector<KernelSet> kernel_sets(const std::string& meaning) const;  // The oldest first.
  // Likewise, those that have any of these sample shapes.
  std::vector<KernelSet> kernel_sets_at(const std::vector<TaskId>& points) const;
  std::optional<TaskId> find_task(const TaskKey& key) const;
  // In the order they ended, with their original times, not those of a final.
  std::vector<Trial> trials(TaskId task) const;
  // Counts them all if there has been no final.
  std::int64_t trials_since_final(TaskId task) const;
  TaskSummary summary(TaskId task) const;
  std::vector<TaskSummary> summaries() const;
  // Also includes the tasks for which the kernels of a set at these sample shapes were compiled.
  std::vector<TaskSummary> summaries_with_homes(const std::vector<TaskId>& tasks) const;
  // For each device and generator, one task that has a best trial, of one operator or of any.
  std::vector<TaskSummary> summaries_by_device(const std::optional<std::string>& meaning) const;

  // A task is slow to read, and its summary slower, so a search of a large log goes by their sizes
  // first. The order of the visits depends on the ids. With `op`, it also visits the other
  // operators of that name, such as earlier versions.
  void for_each_task_size(const std::string& meaning, const std::optional<std::string>& op,
                          const std::function<void(const TaskSize&)>& visit) const;
  // Visits those of the tasks that have enough trials.
  void for_each_task(const std::vector<TaskId>& tasks, int least_trials,
                     const std::function<void(TaskId, const Task&)>& visit) const;

 private:
  struct State;
  explicit Log(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace warpfold
