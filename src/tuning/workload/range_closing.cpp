#include "tuning/workload/range_closing.hpp"

#include <algorithm>
#include <utility>

#include "tuning/ranges/kernel_set.hpp"

namespace warpfold {
namespace {

// A cross-evaluation that ran out of time does not replace a whole one from an earlier run.
void choose_kernel_set(JobState& state, const TuneSettings& settings,
                       const std::function<void(std::string_view)>& note) {
  const std::optional<KernelSet> earlier = state.kernel_set;
  if (state.cross_evaluation) {
    KernelSet chosen = state.cross_evaluation->finish(settings, note);
    state.is_new_set = state.cross_evaluation->has_run_everywhere() || !earlier ||
                       !has_every_fallback_time(*earlier);
    if (state.is_new_set) state.kernel_set = std::move(chosen);
  }
  if (state.fallbacks) {
    state.fallbacks->list_regions(*state.kernel_set, earlier.value_or(KernelSet()).regions,
                                  state.summaries);
    state.regions_are_due = state.is_new_set || has_unmeasured_region(*state.kernel_set);
  }
  if (state.is_new_set) log_kernel_set(state, settings);
  state.has_chosen_kernels = true;
}

RangeResult result_of(const JobState& state) {
  RangeResult result = read_kernel_set(state.job.points.front().space.signature(),
                                       *state.kernel_set, state.summaries);
  if (!state.is_new_set) return result;
  for (RangeResult::Point& point : result.points) {
    const auto place = std::ranges::find(state.summaries, point.summary.id, &TaskSummary::id);
    point.best_us = state.cross_evaluation->best_us(place - state.summaries.begin());
  }
  return result;
}

}  // namespace

bool advance_range(JobState& state, const TuneSettings& settings,
                   const std::function<void(std::string_view)>& note) {
  if (!state.cross_evaluation && needs_cross_evaluation(state)) {
    state.cross_evaluation =
        std::make_unique<CrossEvaluation>(state.job, state.summaries, state.fallbacks.get());
    for (std::size_t p = 0; p < state.searches.size(); ++p) state.unevaluated.insert(p);
  }
  if (!state.unevaluated.empty()) return false;
  if (!state.has_chosen_kernels) choose_kernel_set(state, settings, note);
  if (state.regions_are_due) return false;
  state.result.range_result = result_of(state);
  return true;
}

void log_kernel_set(const JobState& state, const TuneSettings& settings) {
  Log::open_for_writing(settings.log, state.job.points.front().processes.worker.stop)
      .add_kernel_set(*state.kernel_set);
}

}  // namespace warpfold
