#pragma once

#include <deque>

#include "tuning/ranges/cross_evaluation.hpp"
#include "tuning/tuner.hpp"

// The task scheduler: it tracks what is left to do of a workload, and picks the next step for a
// device group. A job's points are the shapes that it is tuned at: one, or samples of its shape
// range. The model is the neural network that the workload comes from. Not thread-safe.
namespace warpfold {

// The state of one search. Jobs that have a task in common share it.
struct SearchState {
  // `fresh` has not started, `open` has measured its default, and `closed` has had its final.
  enum class Phase { fresh, open, closed };

  SearchState(const TuningTask& of, const TuneSettings& settings, Tuner::Progress progress)
      : tuning_task(of), tuner(of, settings, std::move(progress)), status(tuner.status()) {}

  const TuningTask& tuning_task;
  Tuner tuner;
  Tuner::SearchStatus status;  // A copy, which may be read while the tuner is busy.
  Phase phase = Phase::fresh;
  bool busy = false;
  // The jobs that use it and have not yet succeeded. Its final is logged only once there are none,
  // so that a logged winner is always in the logged kernel sets too.
  int owners = 0;
  std::string failure;
};

// The progress of one job.
struct JobState {
  const Job& job;
  std::vector<SearchState*> searches;   // By point.
  std::optional<KernelSet> kernel_set;  // The range's logged kernels, if they can be reused.
  // Null unless the job has `shapes`.
  std::unique_ptr<FallbackComparison> fallbacks;
  // The rest is for after the searches have closed.
  std::vector<TaskSummary> summaries;                 // By point.
  std::unique_ptr<CrossEvaluation> cross_evaluation;  // Set if needs_cross_evaluation held.
  // The points at which the cross-evaluation has yet to run.
  std::set<std::size_t> unevaluated;
  bool has_chosen_kernels = false;  // From then on, only the step `regions` changes `kernel_set`.
  bool is_new_set = false;          // `kernel_set` is from this run's cross-evaluation.
  bool regions_are_due = false;
  bool done = false;
  TuneResult result;
};

// A unit of work for one device group, at one point of one job.
struct Step {
  // `open` measures the default, `slice` searches within `limit`, and `close` runs the final.
  // `whole` does all three, with no time limit. `regions` compares a range's kernels with the
  // fallbacks, and is at its first point.
  enum class Kind { whole, open, slice, close, cross_evaluation, regions };
  Kind kind;
  std::size_t job;
  std::size_t point;
  std::optional<Tuner::Limit> limit;  // The step plans its work to end by this.
  Moment cutoff = Moment::max();      // Work that is still running then is abandoned.
};

// Whether the range needs a new kernel set, judging by its searches so far.
bool needs_cross_evaluation(const JobState& state);

// The next step without a time budget: one job after another. Absent if nothing can start now.
std::optional<Step> next_in_order(const std::deque<JobState>& states);

struct Budget {
  Seconds whole;  // The length of the run.
  Moment end;
  std::size_t groups;
};

// The next step with a time budget. Every default is measured first. Then it searches in slices,
// keeping back enough time for the finals, cross-evaluations and regions, which come last and
// share the time that is left. The job that is expected to save the model most time closes last, so
// that it can use any time that the others leave.
std::optional<Step> next_by_gain(const std::deque<JobState>& states, const Budget& budget,
                                 const DeviceGroup& group);

// The time that one run of the model spends in the job, where `figure` selects the default's or the
// best time. A range counts as the mean of its points. Absent until all of them have that time.
std::optional<double> model_time(const JobState& state,
                                 std::optional<double> Tuner::SearchStatus::* figure);

}  // namespace warpfold
