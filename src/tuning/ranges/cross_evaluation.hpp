#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tuning/device_group.hpp"

// Tuning over ranges of sizes: a few size-generic kernels stand for all the problems in them.
namespace warpfold {

// Checks and times each point's winner at the other points, and keeps the few that lose least.
class CrossEvaluation {
 public:
  // The summaries are by point, and each has a best.
  CrossEvaluation(const Job& job, std::vector<TaskSummary> summaries);

  // Several lanes may each run a point. `at` is its assignment, or one of the same task.
  void run(std::size_t point, const TuningTask& at, DeviceGroup& group);

  // After all points. It logs the kept kernels, and throws NoResult if none serves them all.
  RangeResult finish(const TuneSettings& settings,
                     const std::function<void(std::string_view)>& note);

 private:
  struct Kernel {
    std::size_t home = 0;
    std::string config;
    std::optional<Candidate> candidate;
    std::string code;
    std::vector<double> times;      // By point,
    std::vector<Outcome> outcomes;  // as are these.
  };

  void gather_kernels(DeviceGroup& group);
  void time_kernels(std::size_t point, Worker& worker, const GetCanaries& canary);
  std::vector<std::vector<std::size_t>> tied_points() const;
  std::vector<std::vector<double>> losses(const std::vector<double>& best) const;

  const Job& job_;
  const std::vector<TaskSummary> summaries_;
  std::atomic<bool> noisy_;  // The points' searches were, or the race is.
  std::mutex gathering_;
  std::vector<Kernel> kernels_;
};

// The log's cover of the range, if it is at these very points.
std::optional<KernelSet> find_kernel_set(const Log& log, const std::string& meaning,
                                         const std::string& range, const std::set<TaskId>& points);

std::size_t count_kernels(const KernelSet& kernel_set);

// The summaries are those of the cover's points.
RangeResult read_kernel_set(const KernelSet& kernel_set, const std::vector<TaskSummary>& summaries);

}  // namespace warpfold
