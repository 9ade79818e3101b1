#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/outcome.hpp"

namespace warpfold {

using TaskId = std::int64_t;
using RunId = std::int64_t;

// Times are comparable only between trials whose keys are equal.
struct TaskKey {
  std::string meaning;  // A hash of the operator's checked form.
  std::string problem;  // The bound problem: sizes, strides, types and alignment.
  std::string cache;    // "cold" or "warm"
  std::string backend;  // "cpu", "nvptx", "cuda", "rocm" or "opencl"
  std::string device;   // The model.
  std::string arch;     // "sm_90". Some drivers give several architectures one name.
  int units = 0;        // Its multiprocessors or threads, so that a MIG slice differs.
  int generator = 0;    // The code generator's version.
};

// One problem on one device, with what a person or a lookup needs beside the key.
struct Task {
  TaskKey key;
  std::string op;                   // The first operator that was tuned for it.
  std::string label;                // "4096x1024 f32 axis 1"
  std::vector<std::int64_t> sizes;  // The extent of each index, for finding near problems.
  std::int64_t bytes = 0;           // The least that a kernel must read and write.
};

// What it takes to compile a task's trials again, on any machine. The log treats it as text.
struct Recipe {
  std::string source;   // The operator's file.
  std::string problem;  // The bound problem, as JSON.
  std::string target;   // The target with the device's own figures, as JSON.

  bool operator==(const Recipe&) const = default;
};

// An operator for which `tune` was asked for a task. Operators that differ only in their names and
// defaults share tasks, and each has its own use of them.
struct Use {
  TaskId task = 0;
  std::string op;
  std::string label;    // The task's, in this operator's names.
  std::string source;   // The operator's file.
  std::string scalars;  // Those that were set to another value than their default: "eps=1e-06".
};

// One run of `tune`.
struct Run {
  std::string host;
  std::string driver;
  std::string strategy;
  std::uint64_t seed = 0;
  std::optional<double> copy_gbps;  // The device's measured copy bandwidth, read plus written.
};

struct Trial {
  std::string config;  // "reduce=warp,group=32,...": every knob, in a fixed order.
  std::string code;    // A hash of the generated code; empty if there was none.
  Outcome outcome;
  Resources resources;
  double compile_ms = 0;
  bool is_default = false;
  bool in_doubt = false;  // It failed, and the machine may be to blame.
  bool noisy = false;     // Its run was. It is only read from the log.
};

// A config's time from a round in which the finalists took turns.
struct Retiming {
  std::string config;
  double time_us = 0;
  double spread_us = 0;
};

// A few size-generic kernels that together serve a range of sizes. A kernel is a trial of one task,
// and was timed on the others that its guard admits.
struct KernelSet {
  struct Timing {
    TaskId point = 0;  // The task that it was timed on.
    TaskId home = 0;   // The task that it was compiled for.
    std::string config;
    double time_us = 0;
    int rank = 0;  // Of the kernels at this point; 0 is the one to prefer.
  };
  std::string label;  // "1..4096x16..16384 f32 axis 1"
  std::vector<Timing> timings;
  bool noisy = false;
};

struct TaskSummary {
  TaskId id = 0;
  Task task;
  // The fastest winner of the finals that stand; with no final, the fastest correct trial. The
  // times of both are those of the view `timings`.
  std::optional<Trial> best;
  std::optional<Trial> default_trial;
  std::optional<double> copy_gbps;  // From the last run that measured it.
  std::string last_run;             // When it started, in UTC; empty if there has been none.
  std::array<std::int64_t, kStatusNames.size()> counts{};
  bool noisy = false;  // The best trial was chosen and timed in a noisy run.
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

  TaskId add_task(const Task& task);  // Finds it, if its key is there.
  RunId add_run(TaskId task, const Run& run);
  void mark_noisy(RunId run);
  // A config already in the task is left as it is, unless it is in doubt.
  void add_trial(RunId run, const Trial& trial);
  // Gives the failure to each correct trial of the task that has this code.
  void overturn(TaskId task, const std::string& code, const Outcome& failure);
  void forget_doubtful(TaskId task);  // Drops the trials that are in doubt.
  // The winner is one of the finalists, and each must have a correct trial in the task.
  void add_final(RunId run, const std::vector<Retiming>& finalists, const std::string& winner);
  void set_recipe(TaskId task, const Recipe& recipe);
  void add_use(const Use& use);  // It becomes the latest of its operator's name.
  // It takes the place of an earlier cover with the same label, operator, device and cache mode.
  // Each kernel must be a correct trial of its home.
  void add_kernel_set(const KernelSet& kernel_set);

  std::optional<Recipe> recipe(TaskId task) const;
  std::vector<Use> uses() const;                                         // The latest first.
  std::vector<KernelSet> kernel_sets(const std::string& meaning) const;  // The oldest first.
  std::optional<TaskId> find_task(const TaskKey& key) const;
  std::vector<Trial> trials(TaskId task) const;  // In the order they ended, with first timings.
  std::int64_t trials_since_final(TaskId task) const;  // All, if no final has been held.
  TaskSummary summary(TaskId task) const;
  std::vector<TaskSummary> summaries() const;
  std::vector<TaskSummary> summaries(const std::string& meaning) const;
  // Also the tasks of other operators with this name, such as its earlier forms.
  std::vector<TaskSummary> summaries(const std::string& meaning, const std::string& op) const;

 private:
  struct State;
  explicit Log(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace warpfold
