#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "tuning/device_group.hpp"
#include "tuning/ranges/fallback_comparison.hpp"

// The last step of tuning a shape range. Each sample shape ("point") has been searched on its own;
// this finds a few kernels with symbolic sizes that together serve the whole range.
namespace warpfold {

// Checks and times each point's winner at the other points, and keeps the few with the least mean
// slowdown against each point's fastest.
class CrossEvaluation {
 public:
  // There is one summary for each point, and each must have a best trial. `fallbacks` is null for a
  // batch-invariant job.
  CrossEvaluation(const Job& job, std::vector<TaskSummary> summaries,
                  FallbackComparison* fallbacks);

  // Measures all kernels and the fallback at one point, with fewer samples if the deadline is near.
  // Device groups may run different points at once. `at` is the point's problem, which may belong
  // to another job that shares its search.
  void run(std::size_t point, const TuningTask& at, DeviceGroup& group,
           std::optional<Moment> deadline);

  bool has_run_everywhere() const { return finished_ == summaries_.size(); }

  // Chooses the kernel set, which has no regions yet. At a point that has not run, only its own
  // winner has a time. Throws NoResult if no kernel is correct at every point.
  KernelSet finish(const TuneSettings& settings, const std::function<void(std::string_view)>& note);

  // The fastest time of any kernel, kept or not.
  double best_us(std::size_t point) const;

 private:
  struct Kernel {
    // The point that it was tuned and compiled for.
    std::size_t home = 0;
    std::string config;
    std::optional<Candidate> candidate;
    std::string code;
    std::vector<double> times;      // By point; infinite where it has no time.
    std::vector<Outcome> outcomes;  // By point.
  };

  void compile_kernels(DeviceGroup& group);
  void time_kernels(std::size_t point, Worker& worker, const GetCanaries& get_canaries,
                    std::optional<Moment> deadline);
  void drop_failures(const TuneSettings& settings,
                     const std::function<void(std::string_view)>& note);
  // Groups of points that must get the same kernel, for batch invariance.
  std::vector<std::vector<std::size_t>> tied_points() const;
  std::vector<std::vector<double>> losses() const;

  const Job& job_;
  const std::vector<TaskSummary> summaries_;
  std::atomic<bool> noisy_;  // A point's search was noisy, or the cross-evaluation is.
  FallbackComparison* const fallbacks_;
  std::mutex compiling_;
  bool is_compiled_ = false;
  std::vector<Kernel> kernels_;
  std::vector<std::optional<double>> fallback_us_;  // By point.
  std::atomic<std::size_t> finished_ = 0;           // The points that have run to the end.
  std::string last_fault_;
};

}  // namespace warpfold
