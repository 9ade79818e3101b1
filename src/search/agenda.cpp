#include "search/agenda.hpp"

#include <algorithm>

#include "search/budget.hpp"

namespace warpfold {
namespace {

using Phase = Site::Phase;

// About what it takes to time finalists in turns. It counts for no more than a share of a budget,
// which is otherwise too short for any search.
constexpr Seconds kTurnsTime{1.4};
constexpr double kMostTurnsShare = 0.2;

// A race compiles nothing at its points, and drops most kernels after two samples.
constexpr double kTrialsPerEntrant = 0.3;

// The first turn of some kind that `accept(item, point)` gives.
std::optional<Turn> first_idle(const std::deque<Item>& items, const auto& accept) {
  for (std::size_t i = 0; i < items.size(); ++i) {
    for (std::size_t p = 0; p < items[i].sites.size() && !items[i].done; ++p) {
      if (items[i].sites[p]->busy) continue;
      if (const std::optional<Turn::Kind> kind = accept(items[i], p)) return Turn{*kind, i, p};
    }
  }
  return std::nullopt;
}

// The choice of one turn, for one lane.
class Planner {
 public:
  Planner(const std::deque<Item>& items, const Budget& budget, const Lane& lane)
      : items_(items),
        lanes_(static_cast<double>(budget.lanes)),
        turns_time_(std::min(kTurnsTime, kMostTurnsShare * budget.whole)),
        lane_(lane) {}

  std::optional<Turn> slice(Moment end) {
    gather_prospects();
    const Moment last = end - reserve();
    const std::optional<Slice> chosen = choose_slice(prospects_, last - now());
    if (!chosen) return std::nullopt;
    Turn turn = turns_[chosen->prospect];
    const Item& item = items_[turn.item];
    turn.limit = {chosen->length, last - closing_added(item, *item.sites[turn.point])};
    return turn;
  }

  std::optional<Turn> close() const {
    std::optional<Turn> chosen;
    std::pair<double, double> least;
    for (std::size_t i = 0; i < items_.size(); ++i) {
      const Item& item = items_[i];
      if (item.done) continue;
      double most = 0;
      for (const Site* site : item.sites) most = std::max(most, promise(site));
      for (std::size_t p = 0; p < item.sites.size(); ++p) {
        const Site* site = item.sites[p];
        if (site->busy || (site->phase != Phase::open && !item.unraced.contains(p))) continue;
        if (const std::pair rank(most, promise(site)); !chosen || rank < least) {
          chosen = Turn{item.race ? Turn::Kind::race : Turn::Kind::close, i, p};
          least = rank;
        }
      }
    }
    return chosen;
  }

 private:
  // The points of a range have equal stakes, since its kernels are chosen by their geometric mean.
  // A job with no correct schedule yet has as much at stake as any.
  void gather_prospects() {
    double highest = 1;
    for (const Item& item : items_) {
      highest = std::max(highest, model_time(item, &Tuner::Standing::best_us).value_or(0));
    }
    for (std::size_t i = 0; i < items_.size(); ++i) {
      const Item& item = items_[i];
      const double stake_us = model_time(item, &Tuner::Standing::best_us).value_or(highest) /
                              static_cast<double>(item.sites.size());
      for (std::size_t p = 0; p < item.sites.size() && !item.done; ++p) {
        const Site& site = *item.sites[p];
        const Tuner::Standing& standing = site.standing;
        if (site.busy || site.phase != Phase::open || !standing.can_search) continue;
        const auto [known, is_new] = positions_.try_emplace(&site, prospects_.size());
        if (is_new) {
          turns_.push_back({Turn::Kind::slice, i, p});
          prospects_.push_back(
              {.headroom = standing.best_us ? headroom(*standing.best_us, standing.floor_us) : 1,
               .recent_gain = standing.recent_gain,
               .trials = standing.trials,
               .per_trial = standing.per_trial,
               .overhead = setup(site) + closing_added(item, site)});
        }
        prospects_[known->second].stake_us += stake_us;
      }
    }
  }

  double promise(const Site* site) const {
    const auto found = positions_.find(site);
    if (found == positions_.end()) return 0;
    Prospect prospect = prospects_[found->second];
    prospect.overhead = {};
    return gain_rate(prospect, prospect.per_trial);
  }

  Seconds setup(const Site& site) const {
    return lane_.has_worker(site.assignment) ? Seconds(0) : site.standing.setup;
  }

  Seconds race_time(const Item& item, const Site& site) const {
    const auto entrants = static_cast<double>(item.sites.size() + 1);
    return setup(site) + entrants * kTrialsPerEntrant * site.standing.per_trial + turns_time_;
  }

  // What a slice makes due.
  Seconds closing_added(const Item& item, const Site& site) const {
    Seconds time = site.standing.final_is_due ? Seconds(0) : turns_time_;
    if (item.job.range && !needs_race(item)) {
      for (const Site* each : item.sites) time += race_time(item, *each) / lanes_;
    }
    return time;
  }

  // For all that is due. Lanes share it, but a range's finals come before its race.
  Seconds reserve() const {
    Seconds all{};
    Seconds longest{};
    for (const Item& item : items_) {
      if (item.done) continue;
      const bool will_race = !item.race && needs_race(item);
      Seconds longest_final{};
      Seconds longest_race{};
      for (std::size_t p = 0; p < item.sites.size(); ++p) {
        const Site& site = *item.sites[p];
        const Seconds final = site.standing.final_is_due ? setup(site) + turns_time_ : Seconds(0);
        const Seconds race =
            will_race || item.unraced.contains(p) ? race_time(item, site) : Seconds(0);
        all += final + race;
        longest_final = std::max(longest_final, final);
        longest_race = std::max(longest_race, race);
      }
      longest = std::max(longest, longest_final + longest_race);
    }
    return std::max(all / lanes_, longest);
  }

  const std::deque<Item>& items_;
  const double lanes_;
  const Seconds turns_time_;
  const Lane& lane_;
  std::vector<Prospect> prospects_;
  std::vector<Turn> turns_;  // By prospect.
  std::map<const Site*, std::size_t> positions_;
};

}  // namespace

bool needs_race(const Item& item) {
  if (!item.job.range) return false;
  if (!item.cover) return true;
  bool is_quiet = true;
  for (const Site* site : item.sites) {
    if (site->standing.final_is_due || site->standing.has_new_winner) return true;
    is_quiet = is_quiet && !site->standing.is_noisy;
  }
  return item.cover->noisy && is_quiet;
}

std::optional<Turn> next_in_order(const std::deque<Item>& items) {
  return first_idle(items, [](const Item& item, std::size_t p) -> std::optional<Turn::Kind> {
    if (item.sites[p]->phase == Phase::fresh) return Turn::Kind::whole;
    if (item.unraced.contains(p)) return Turn::Kind::race;
    return std::nullopt;
  });
}

std::optional<Turn> next_by_gain(const std::deque<Item>& items, const Budget& budget,
                                 const Lane& lane) {
  std::optional<Turn> turn = first_idle(items, [](const Item& item, std::size_t p) {
    return item.sites[p]->phase == Phase::fresh ? std::optional(Turn::Kind::open) : std::nullopt;
  });
  Planner planner(items, budget, lane);
  if (!turn) turn = planner.slice(budget.end);
  return turn ? turn : planner.close();
}

std::optional<double> model_time(const Item& item,
                                 std::optional<double> Tuner::Standing::* figure) {
  if (item.sites.empty()) return std::nullopt;
  double sum = 0;
  for (const Site* site : item.sites) {
    if (!(site->standing.*figure)) return std::nullopt;
    sum += *(site->standing.*figure);
  }
  return item.job.count * sum / static_cast<double>(item.sites.size());
}

}  // namespace warpfold
