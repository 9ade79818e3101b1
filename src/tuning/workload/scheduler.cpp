#include "tuning/workload/scheduler.hpp"

#include <algorithm>

#include "tuning/workload/budget.hpp"

namespace warpfold {
namespace {

using Phase = SearchState::Phase;

// About what it takes to re-time a set of finalists. The estimate is capped at a share of the
// budget, or a short budget would leave no time to search.
constexpr Seconds kTurnsTime{1.4};
constexpr double kMostTurnsShare = 0.2;

// What cross-evaluating one kernel at one point costs, in trials. It is cheap, since nothing is
// compiled there and most kernels are dropped after two samples.
constexpr double kTrialsPerEntrant = 0.3;

// The first step at an idle search for which `accept(state, point)` returns a kind.
std::optional<Step> first_idle(const std::deque<JobState>& items, const auto& accept) {
  for (std::size_t i = 0; i < items.size(); ++i) {
    for (std::size_t p = 0; p < items[i].searches.size() && !items[i].done; ++p) {
      if (items[i].searches[p]->busy) continue;
      if (const std::optional<Step::Kind> kind = accept(items[i], p)) return Step{*kind, i, p};
    }
  }
  return std::nullopt;
}

// Chooses one step for one device group, under a time budget.
class Planner {
 public:
  Planner(const std::deque<JobState>& items, const Budget& budget, const DeviceGroup& group)
      : items_(items),
        groups_(static_cast<double>(budget.groups)),
        turns_time_(std::min(kTurnsTime, kMostTurnsShare * budget.whole)),
        lane_(group) {}

  std::optional<Step> slice(Moment end) {
    gather_prospects();
    const Moment last = end - reserve();
    const std::optional<Slice> chosen = choose_slice(prospects_, last - now());
    if (!chosen) return std::nullopt;
    Step step = turns_[chosen->outlook];
    const JobState& item = items_[step.item];
    step.limit = {chosen->length, last - closing_added(item, *item.searches[step.point])};
    return step;
  }

  // The next final or cross-evaluation, from the job that has least to gain from more search.
  std::optional<Step> close() const {
    std::optional<Step> chosen;
    std::pair<double, double> least;
    for (std::size_t i = 0; i < items_.size(); ++i) {
      const JobState& item = items_[i];
      if (item.done) continue;
      double most = 0;
      for (const SearchState* search : item.searches) most = std::max(most, promise(search));
      for (std::size_t p = 0; p < item.searches.size(); ++p) {
        const SearchState* search = item.searches[p];
        if (search->busy || (search->phase != Phase::open && !item.unevaluated.contains(p)))
          continue;
        if (const std::pair rank(most, promise(search)); !chosen || rank < least) {
          chosen =
              Step{item.cross_evaluation ? Step::Kind::cross_evaluation : Step::Kind::close, i, p};
          least = rank;
        }
      }
    }
    return chosen;
  }

 private:
  // The points of a range have equal weights, since its kernels are chosen by their geometric mean.
  // A job with no correct schedule yet gets the highest weight of any job.
  void gather_prospects() {
    double highest = 1;
    for (const JobState& item : items_) {
      highest = std::max(highest, model_time(item, &Tuner::SearchStatus::best_us).value_or(0));
    }
    for (std::size_t i = 0; i < items_.size(); ++i) {
      const JobState& item = items_[i];
      const double stake_us = model_time(item, &Tuner::SearchStatus::best_us).value_or(highest) /
                              static_cast<double>(item.searches.size());
      for (std::size_t p = 0; p < item.searches.size() && !item.done; ++p) {
        const SearchState& search = *item.searches[p];
        const Tuner::SearchStatus& status = search.status;
        if (search.busy || search.phase != Phase::open || !status.can_search) continue;
        const auto [known, is_new] = positions_.try_emplace(&search, prospects_.size());
        if (is_new) {
          turns_.push_back({Step::Kind::slice, i, p});
          prospects_.push_back(
              {.headroom = status.best_us ? headroom(*status.best_us, status.floor_us) : 1,
               .recent_gain = status.recent_gain,
               .trials = status.trials,
               .per_trial = status.per_trial,
               .overhead = setup(search) + closing_added(item, search)});
        }
        prospects_[known->second].stake_us += stake_us;
      }
    }
  }

  // The gain rate of one more trial, without overhead. It is 0 for a search that cannot go on.
  double promise(const SearchState* search) const {
    const auto found = positions_.find(search);
    if (found == positions_.end()) return 0;
    SearchOutlook outlook = prospects_[found->second];
    outlook.overhead = {};
    return gain_rate(outlook, outlook.per_trial);
  }

  Seconds setup(const SearchState& search) const {
    return lane_.has_worker(search.tuning_task) ? Seconds(0) : search.status.setup;
  }

  Seconds race_time(const JobState& item, const SearchState& search) const {
    const auto entrants = static_cast<double>(item.searches.size() + 1);
    return setup(search) + entrants * kTrialsPerEntrant * search.status.per_trial + turns_time_;
  }

  // The time of the final and cross-evaluation that a slice would make necessary, if they are not
  // due already.
  Seconds closing_added(const JobState& item, const SearchState& search) const {
    Seconds time = search.status.final_is_due ? Seconds(0) : turns_time_;
    if (item.job.range && !needs_cross_evaluation(item)) {
      for (const SearchState* each : item.searches) time += race_time(item, *each) / groups_;
    }
    return time;
  }

  // The time to keep back for all the finals and cross-evaluations that are due. The groups share
  // this work, but a range's finals must end before its cross-evaluation starts.
  Seconds reserve() const {
    Seconds all{};
    Seconds longest{};
    for (const JobState& item : items_) {
      if (item.done) continue;
      const bool will_race = !item.cross_evaluation && needs_cross_evaluation(item);
      Seconds longest_final{};
      Seconds longest_race{};
      for (std::size_t p = 0; p < item.searches.size(); ++p) {
        const SearchState& search = *item.searches[p];
        const Seconds final = search.status.final_is_due ? setup(search) + turns_time_ : Seconds(0);
        const Seconds cross_evaluation =
            will_race || item.unevaluated.contains(p) ? race_time(item, search) : Seconds(0);
        all += final + cross_evaluation;
        longest_final = std::max(longest_final, final);
        longest_race = std::max(longest_race, cross_evaluation);
      }
      longest = std::max(longest, longest_final + longest_race);
    }
    return std::max(all / groups_, longest);
  }

  const std::deque<JobState>& items_;
  const double groups_;
  const Seconds turns_time_;
  const DeviceGroup& lane_;
  std::vector<SearchOutlook> prospects_;
  std::vector<Step> turns_;  // One for each outlook.
  std::map<const SearchState*, std::size_t> positions_;
};

}  // namespace

bool needs_cross_evaluation(const JobState& item) {
  if (!item.job.range) return false;
  if (!item.kernel_set) return true;
  bool is_quiet = true;
  for (const SearchState* search : item.searches) {
    if (search->status.final_is_due || search->status.has_new_winner) return true;
    is_quiet = is_quiet && !search->status.is_noisy;
  }
  return item.kernel_set->noisy && is_quiet;
}

std::optional<Step> next_in_order(const std::deque<JobState>& items) {
  return first_idle(items, [](const JobState& item, std::size_t p) -> std::optional<Step::Kind> {
    if (item.searches[p]->phase == Phase::fresh) return Step::Kind::whole;
    if (item.unevaluated.contains(p)) return Step::Kind::cross_evaluation;
    return std::nullopt;
  });
}

std::optional<Step> next_by_gain(const std::deque<JobState>& items, const Budget& budget,
                                 const DeviceGroup& group) {
  std::optional<Step> step = first_idle(items, [](const JobState& item, std::size_t p) {
    return item.searches[p]->phase == Phase::fresh ? std::optional(Step::Kind::open) : std::nullopt;
  });
  Planner planner(items, budget, group);
  if (!step) step = planner.slice(budget.end);
  return step ? step : planner.close();
}

std::optional<double> model_time(const JobState& item,
                                 std::optional<double> Tuner::SearchStatus::* figure) {
  if (item.searches.empty()) return std::nullopt;
  double sum = 0;
  for (const SearchState* search : item.searches) {
    if (!(search->status.*figure)) return std::nullopt;
    sum += *(search->status.*figure);
  }
  return item.job.count * sum / static_cast<double>(item.searches.size());
}

}  // namespace warpfold
