#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tuning/device_group.hpp"

// The last step of tuning a shape range. Each sample shape ("point") has been searched on its own;
// this finds a few kernels with symbolic sizes that together serve the whole range.
namespace warpfold {

// Checks and times each point's winner at the other points, and keeps the few with the least mean
// slowdown against each point's fastest.
class CrossEvaluation {
 public:
  // There is one summary for each point, and each must have a best trial.
  CrossEvaluation(const Job& job, std::vector<TaskSummary> summaries);

  // Measures all kernels at one point. Device groups may run different points at once. `at` is the
  // point's problem, which may belong to another job that shares its search.
  void run(std::size_t point, const TuningTask& at, DeviceGroup& group);

  // Call it after all points have run. Chooses the kernel set and logs it. Throws NoResult if no
  // kernel is correct at every point.
  RangeResult finish(const TuneSettings& settings,
                     const std::function<void(std::string_view)>& note);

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

  void gather_kernels(DeviceGroup& group);
  void time_kernels(std::size_t point, Worker& worker, const GetCanaries& get_canaries);
  // Groups of points that must get the same kernel, for batch invariance.
  std::vector<std::vector<std::size_t>> tied_points() const;
  std::vector<std::vector<double>> losses(const std::vector<double>& best) const;

  const Job& job_;
  const std::vector<TaskSummary> summaries_;
  std::atomic<bool> noisy_;  // A point's search was noisy, or the cross-evaluation is.
  std::mutex gathering_;
  std::vector<Kernel> kernels_;
};

// The range's logged kernel set, if it was made at exactly these points.
std::optional<KernelSet> find_kernel_set(const Log& log, const std::string& meaning,
                                         const std::string& range, const std::set<TaskId>& points);

std::size_t count_kernels(const KernelSet& kernel_set);

// `summaries` must be those of the kernel set's points.
RangeResult read_kernel_set(const KernelSet& kernel_set, const std::vector<TaskSummary>& summaries);

}  // namespace warpfold
