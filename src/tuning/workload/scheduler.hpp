#pragma once

#include <deque>

#include "tuning/ranges/cross_evaluation.hpp"
#include "tuning/tuner.hpp"

// What is left to do of a workload, and what comes next. One thread uses it at a time.
namespace warpfold {

// One search. Jobs that have a task in common share it.
struct SearchState {
  enum class Phase { fresh, open, closed };

  SearchState(const TuningTask& of, const TuneSettings& settings, Tuner::Progress progress)
      : tuning_task(of), tuner(of, settings, std::move(progress)), status(tuner.status()) {}

  const TuningTask& tuning_task;
  Tuner tuner;
  Tuner::SearchStatus status;  // A copy, which may be read while the tuner is busy.
  Phase phase = Phase::fresh;
  bool busy = false;
  int owners = 0;  // Jobs that have not succeeded yet.
  std::string failure;
};

// A job, as far as it has come.
struct JobState {
  const Job& job;
  std::vector<SearchState*> searches;   // By point.
  std::optional<KernelSet> kernel_set;  // From the log, if it may serve again.
  std::unique_ptr<CrossEvaluation>
      cross_evaluation;  // Once the searches have closed, if one is needed.
  std::set<std::size_t> unevaluated;
  bool done = false;
  TuneResult result;
};

struct Step {
  // `whole` is `open`, a search with no limit, and `close`.
  enum class Kind { whole, open, slice, close, cross_evaluation };
  Kind kind;
  std::size_t item;
  std::size_t point;
  std::optional<Tuner::Limit> limit;
};

// Whether the range's cover must be made anew, as far as can be told by now.
bool needs_cross_evaluation(const JobState& item);

// Without a budget in seconds: one job after another. Absent if nothing can start now.
std::optional<Step> next_in_order(const std::deque<JobState>& items);

struct Budget {
  Seconds whole;
  Moment end;
  std::size_t groups;
};

// With one: every default, then slices while there is time beside what the finals and races will
// take, then those. The most promising job closes last, and so takes up what the others leave.
std::optional<Step> next_by_gain(const std::deque<JobState>& items, const Budget& budget,
                                 const DeviceGroup& group);

// What one run of the model spends on the job, by one of its searches' figures. A range counts as
// the mean of its points.
std::optional<double> model_time(const JobState& item,
                                 std::optional<double> Tuner::SearchStatus::* figure);

}  // namespace warpfold
