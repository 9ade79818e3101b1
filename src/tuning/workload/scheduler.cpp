#include "tuning/workload/scheduler.hpp"

#include <algorithm>

#include "tuning/ranges/kernel_set.hpp"
#include "tuning/workload/budget.hpp"

namespace warpfold {
namespace {

using Phase = SearchState::Phase;

// About what it takes to re-time a set of finalists. The estimate is capped at a share of the
// budget, or a short budget would leave no time to search.
constexpr Seconds kRetimingTime{1.4};
constexpr double kMostRetimingShare = 0.2;

// What cross-evaluating one kernel at one point costs, in trials. It is cheap, since nothing is
// compiled there and most kernels are dropped after two samples.
constexpr double kTrialsPerKernel = 0.3;
constexpr double kTrialsPerFallback = 3;  // It is compiled, and gets buffers of its own.

// The finalists of a whole final and of the smallest. Each costs at least as much as a trial.
constexpr double kUsualFinalists = 6;
constexpr double kFewestFinalists = 2;

// The share of the budget that may be kept back for all ranges' regions. Those that are not
// measured cost no more than the gain there.
constexpr double kMostRegionsShare = 0.35;

// Shares of the allowed overrun. The closing steps plan to end within the first, a slice may run
// past its limit by the second, and no work goes on after the third, which leaves time to exit.
constexpr double kPlannedOverrun = 0.1;
constexpr double kSliceOverrun = 0.3;
constexpr double kLastOverrun = 0.6;

// The first step at an idle search for which `accept(state, point)` returns a kind.
std::optional<Step> first_idle(const std::deque<JobState>& states, const auto& accept) {
  for (std::size_t i = 0; i < states.size(); ++i) {
    for (std::size_t p = 0; p < states[i].searches.size() && !states[i].done; ++p) {
      if (states[i].searches[p]->busy) continue;
      if (const std::optional<Step::Kind> kind = accept(states[i], p)) return Step{*kind, i, p};
    }
  }
  return std::nullopt;
}

// The step that a range needs at a point once its searches have closed, if any.
std::optional<Step::Kind> range_step(const JobState& state, std::size_t point) {
  if (state.unevaluated.contains(point)) return Step::Kind::cross_evaluation;
  if (state.regions_are_due && point == 0) return Step::Kind::regions;
  return std::nullopt;
}

bool will_measure_regions(const JobState& state) {
  if (state.has_chosen_kernels) return state.regions_are_due;
  return state.job.range &&
         (needs_cross_evaluation(state) || has_unmeasured_region(*state.kernel_set));
}

// Chooses one step for one device group, under a time budget.
class Planner {
 public:
  Planner(const std::deque<JobState>& states, const Budget& budget, const DeviceGroup& group)
      : states_(states),
        group_count_(static_cast<double>(budget.groups)),
        budget_(budget),
        retiming_time_(std::min(kRetimingTime, kMostRetimingShare * budget.whole)),
        group_(group) {}

  std::optional<Step> slice() {
    gather_outlooks();
    const Moment last = budget_.end - reserve();
    const std::optional<Slice> chosen = choose_slice(outlooks_, last - now());
    if (!chosen) return std::nullopt;
    Step step = steps_[chosen->outlook];
    const JobState& state = states_[step.job];
    const SearchState& search = *state.searches[step.point];
    step.limit = {chosen->length, last - added_closing_time(state, search)};
    // Abandoning a trial ends its worker, so it pays only if the trial outlasts a new set-up.
    step.cutoff =
        std::min(step.limit->deadline + std::max(overrun(kSliceOverrun), search.status.setup),
                 budget_.end + overrun(kLastOverrun));
    return step;
  }

  // The next closing step, from the job that has least to gain from more search.
  std::optional<Step> close() const {
    std::optional<Step> chosen;
    std::pair<double, double> least;
    for (std::size_t i = 0; i < states_.size(); ++i) {
      const JobState& state = states_[i];
      if (state.done) continue;
      double most = 0;
      for (const SearchState* search : state.searches)
        most = std::max(most, next_trial_rate(search));
      for (std::size_t p = 0; p < state.searches.size(); ++p) {
        const SearchState* search = state.searches[p];
        const std::optional<Step::Kind> kind =
            search->phase == Phase::open ? Step::Kind::close : range_step(state, p);
        if (search->busy || !kind) continue;
        if (const std::pair rank(most, next_trial_rate(search)); !chosen || rank < least) {
          chosen = Step{*kind, i, p};
          least = rank;
        }
      }
    }
    if (chosen) set_limit(*chosen);
    return chosen;
  }

 private:
  Seconds overrun(double share) const { return share * allowed_overrun(budget_.whole); }

  // Gives a closing step its share of the time that is left.
  void set_limit(Step& step) const {
    const JobState& state = states_[step.job];
    const SearchState& search = *state.searches[step.point];
    const Seconds own = step.kind == Step::Kind::close ? setup(search) + final_time(state, search)
                        : step.kind == Step::Kind::regions ? regions_time(state)
                                                           : cross_evaluation_time(state, search);
    const Seconds left = std::max(budget_.end + overrun(kPlannedOverrun) - now(), Seconds(0));
    const Seconds length = own < reserve() ? left * (own / reserve()) : left;
    step.limit = {length, now() + length};
    // A batch-invariant range has no result without its whole cross-evaluation.
    if (step.kind != Step::Kind::cross_evaluation || state.fallbacks)
      step.cutoff = budget_.end + overrun(kLastOverrun);
    // One slow region must not take the time of the other jobs.
    if (step.kind == Step::Kind::regions)
      step.cutoff = std::min(step.cutoff, step.limit->deadline + overrun(kSliceOverrun));
  }

  // The points of a range have equal weights, since its kernels are chosen by their geometric mean.
  // A job with no correct schedule yet gets the highest weight of any job.
  void gather_outlooks() {
    double highest = 1;
    for (const JobState& state : states_) {
      highest = std::max(highest, model_time(state, &Tuner::SearchStatus::best_us).value_or(0));
    }
    for (std::size_t i = 0; i < states_.size(); ++i) {
      const JobState& state = states_[i];
      const double weight_us = model_time(state, &Tuner::SearchStatus::best_us).value_or(highest) /
                               static_cast<double>(state.searches.size());
      for (std::size_t p = 0; p < state.searches.size() && !state.done; ++p) {
        const SearchState& search = *state.searches[p];
        const Tuner::SearchStatus& status = search.status;
        if (search.busy || search.phase != Phase::open || !status.can_search) continue;
        const auto [known, is_new] = positions_.try_emplace(&search, outlooks_.size());
        if (is_new) {
          steps_.push_back({Step::Kind::slice, i, p});
          outlooks_.push_back(
              {.headroom = status.best_us ? headroom(*status.best_us, status.floor_us) : 1,
               .recent_gain = status.recent_gain,
               .trials = status.trials,
               .per_trial = status.per_trial,
               .overhead = setup(search) + added_closing_time(state, search)});
        }
        outlooks_[known->second].weight_us += weight_us;
      }
    }
  }

  // The gain rate of one more trial, without overhead. It is 0 for a search that cannot go on.
  double next_trial_rate(const SearchState* search) const {
    const auto found = positions_.find(search);
    if (found == positions_.end()) return 0;
    SearchOutlook outlook = outlooks_[found->second];
    outlook.overhead = {};
    return gain_rate(outlook, outlook.per_trial);
  }

  Seconds setup(const SearchState& search) const {
    return group_.has_worker(search.tuning_task) ? Seconds(0) : search.status.setup;
  }

  // A range's winners are timed again after their finals, so those may be shorter.
  Seconds final_time(const JobState& state, const SearchState& search) const {
    const Seconds trial = search.status.per_trial;
    const Seconds finalists = std::clamp(kMostRetimingShare * budget_.whole,
                                         kFewestFinalists * trial, kUsualFinalists * trial);
    return std::max(state.job.range ? retiming_time_ / 2 : retiming_time_, finalists);
  }

  Seconds cross_evaluation_time(const JobState& state, const SearchState& search) const {
    const auto kernels = static_cast<double>(state.searches.size() + 1);
    const Seconds fallback = (state.fallbacks ? kTrialsPerFallback : 0) * search.status.per_trial;
    if (state.searches.size() == 1) return fallback;
    return setup(search) + kernels * kTrialsPerKernel * search.status.per_trial + fallback +
           std::min(kernels / kUsualFinalists, 1.0) * retiming_time_;
  }

  Seconds regions_time(const JobState& state) const {
    if (!state.fallbacks) return {};
    return std::min(state.fallbacks->estimate(state.searches.back()->status.best_us.value_or(0)),
                    kMostRegionsShare * budget_.whole * group_count_ /
                        std::max(static_cast<double>(states_.size()), group_count_));
  }

  // The time of the closing steps that a slice would make necessary, if they are not due already.
  Seconds added_closing_time(const JobState& state, const SearchState& search) const {
    Seconds time = search.status.final_is_due ? Seconds(0) : final_time(state, search);
    if (state.job.range && !needs_cross_evaluation(state)) {
      for (const SearchState* each : state.searches)
        time += cross_evaluation_time(state, *each) / group_count_;
      if (!will_measure_regions(state)) time += regions_time(state);
    }
    return time;
  }

  // The time to keep back for all the closing steps that are due. The groups share this work, but
  // a range's finals, cross-evaluation and regions follow one another.
  Seconds reserve() const {
    Seconds all{};
    Seconds longest{};
    for (const JobState& state : states_) {
      if (state.done) continue;
      const bool will_cross_evaluate = !state.cross_evaluation && needs_cross_evaluation(state);
      Seconds longest_final{};
      Seconds longest_cross_evaluation{};
      for (std::size_t p = 0; p < state.searches.size(); ++p) {
        const SearchState& search = *state.searches[p];
        const Seconds final =
            search.status.final_is_due ? setup(search) + final_time(state, search) : Seconds(0);
        const Seconds cross_evaluation = will_cross_evaluate || state.unevaluated.contains(p)
                                             ? cross_evaluation_time(state, search)
                                             : Seconds(0);
        all += final + cross_evaluation;
        longest_final = std::max(longest_final, final);
        longest_cross_evaluation = std::max(longest_cross_evaluation, cross_evaluation);
      }
      const Seconds regions = will_measure_regions(state) ? regions_time(state) : Seconds(0);
      all += regions;
      longest = std::max(longest, longest_final + longest_cross_evaluation + regions);
    }
    return std::max(all / group_count_, longest);
  }

  const std::deque<JobState>& states_;
  const double group_count_;
  const Budget budget_;
  const Seconds retiming_time_;
  const DeviceGroup& group_;
  std::vector<SearchOutlook> outlooks_;
  std::vector<Step> steps_;  // One for each outlook.
  std::map<const SearchState*, std::size_t> positions_;
};

}  // namespace

bool needs_cross_evaluation(const JobState& state) {
  if (!state.job.range || state.has_chosen_kernels) return false;
  if (!state.kernel_set) return true;
  if (state.fallbacks && !has_every_fallback_time(*state.kernel_set)) return true;
  bool is_quiet = true;
  for (const SearchState* search : state.searches) {
    if (search->status.final_is_due || search->status.has_new_winner) return true;
    is_quiet = is_quiet && !search->status.is_noisy;
  }
  return state.kernel_set->noisy && is_quiet;
}

std::optional<Step> next_in_order(const std::deque<JobState>& states) {
  return first_idle(states, [](const JobState& state, std::size_t p) -> std::optional<Step::Kind> {
    if (state.searches[p]->phase == Phase::fresh) return Step::Kind::whole;
    return range_step(state, p);
  });
}

std::optional<Step> next_by_gain(const std::deque<JobState>& states, const Budget& budget,
                                 const DeviceGroup& group) {
  std::optional<Step> step = first_idle(states, [](const JobState& state, std::size_t p) {
    return state.searches[p]->phase == Phase::fresh ? std::optional(Step::Kind::open)
                                                    : std::nullopt;
  });
  Planner planner(states, budget, group);
  if (!step) step = planner.slice();
  return step ? step : planner.close();
}

std::optional<double> model_time(const JobState& state,
                                 std::optional<double> Tuner::SearchStatus::* figure) {
  if (state.searches.empty()) return std::nullopt;
  double sum = 0;
  for (const SearchState* search : state.searches) {
    if (!(search->status.*figure)) return std::nullopt;
    sum += *(search->status.*figure);
  }
  return state.job.count * sum / static_cast<double>(state.searches.size());
}

}  // namespace warpfold
