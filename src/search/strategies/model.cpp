// The `model` strategy. Priors lead to a good config in a few trials, but a model that trusts them
// stays near it, and so does any model that sees those trials. So an informed model gets the first
// trials, for as long as they pay. The rest go to a cold one, which has no priors, and does not see
// the informed one's fast trials until it has matched them. docs/search.md has the method.

#include <algorithm>
#include <limits>
#include <map>

#include "search/model/model_search.hpp"
#include "search/strategy.hpp"

namespace warpfold {
namespace {

// With a smaller budget, a cold model would seldom catch up, so the informed one gets it all.
constexpr std::int64_t kLeastSharedBudget = 40;

// The informed model gets these trials before it is compared with the cold one's opening.
constexpr std::size_t kFirstInformed = 3;
// It gets no more after this many without a worthwhile gain.
constexpr std::size_t kInformedPatience = 6;

constexpr double kFailedTime = std::numeric_limits<double>::infinity();

class InformedThenCold final : public Strategy {
 public:
  InformedThenCold(const ConfigTable& table, const StrategySettings& settings,
                   const ModelSettings& model)
      : budget_(std::min<std::size_t>(settings.trials, table.size())),
        informed_(table,
                  {.seed = settings.seed, .trials = settings.trials, .priors = settings.priors},
                  model),
        cold_(table,
              {.seed = settings.seed, .trials = settings.trials, .may_stop = settings.may_stop},
              model) {}

  std::vector<ConfigId> propose(std::size_t count) override {
    std::vector<ConfigId> configs;
    while (configs.size() < count) {
      const bool informed = is_informed_turn();
      const std::vector<ConfigId> next = informed ? informed_.propose(1) : propose_cold();
      if (next.empty()) break;
      assign(next.front(), informed);
      configs.push_back(next.front());
    }
    return configs;
  }

  // A logged trial counts for the model whose turn it was, so that a resumed search hides the same
  // trials. But the first is the default config, which no prior chose.
  void observe(ConfigId config, const Outcome& outcome) override {
    if (!outcomes_.emplace(config, outcome).second) return;
    if (!informed_.has_taken(config)) assign(config, taken_ > 0 && is_informed_turn());
    informed_.observe(config, outcome);
    if (cold_.has_taken(config)) cold_.observe(config, outcome);
  }

 private:
  void assign(ConfigId config, bool informed) {
    ++taken_;
    informed_.take(config);
    if (!informed) cold_.take(config);
    (informed ? informed_trials_ : cold_trials_).push_back(config);
  }

  // In the order of the trials, leaving out the pending ones.
  std::vector<double> times_of(const std::vector<ConfigId>& trials) const {
    std::vector<double> times;
    for (const ConfigId config : trials) {
      const auto found = outcomes_.find(config);
      if (found != outcomes_.end()) times.push_back(found->second.time_us.value_or(kFailedTime));
    }
    return times;
  }

  bool is_informed_turn() {
    if (informed_trials_.size() < kFirstInformed) return true;
    if (cold_trials_.size() < ModelSearch::kOpening) return false;
    informed_has_lost_ = informed_has_lost_ || informed_is_behind();
    return !informed_has_lost_ && !informed_has_stalled();
  }

  // Pending trials count as no gain, so that a large batch does not all go to the informed model.
  bool informed_has_stalled() const {
    const std::vector<double> times = times_of(informed_trials_);
    std::size_t last_gain = 0;
    for (std::size_t i = 1; i < times.size(); ++i) {
      if (times[i] < times[last_gain] * (1 - ModelSearch::kWorthwhileGain)) last_gain = i;
    }
    return informed_trials_.size() > last_gain + kInformedPatience;
  }

  // Whether its median trial is slower than the cold model's.
  bool informed_is_behind() const {
    std::vector<double> informed = times_of(informed_trials_);
    std::vector<double> cold = times_of(cold_trials_);
    if (informed.empty() || cold.empty()) return false;
    const auto median = [](std::vector<double>& times) {
      std::ranges::sort(times);
      return times[(times.size() - 1) / 2];
    };
    return median(informed) > median(cold);
  }

  // Shows the cold model the informed trials that are too slow to draw it towards them.
  void share_slow_trials() {
    const std::optional<double> fast_us = cold_.lower_quartile_us();
    if (!fast_us || cold_trials_.size() < ModelSearch::kOpening) return;
    for (const ConfigId config : informed_trials_) {
      const auto found = outcomes_.find(config);
      if (found != outcomes_.end() && found->second.time_us.value_or(kFailedTime) > *fast_us) {
        cold_.observe(config, found->second);
      }
    }
  }

  // If the cold model chooses one of the informed trials, it gets the outcome without a trial.
  std::vector<ConfigId> propose_cold() {
    share_slow_trials();
    while (true) {
      cold_.set_trials_left(budget_ - std::min(budget_, taken_));
      std::vector<ConfigId> next = cold_.propose(1);
      if (next.empty() || !informed_.has_taken(next.front())) return next;
      if (const auto found = outcomes_.find(next.front()); found != outcomes_.end()) {
        cold_.observe(found->first, found->second);
      }
    }
  }

  const std::size_t budget_;
  ModelSearch informed_;  // It sees every trial.
  ModelSearch cold_;
  std::size_t taken_ = 0;
  std::vector<ConfigId> informed_trials_;
  std::vector<ConfigId> cold_trials_;
  std::map<ConfigId, Outcome> outcomes_;
  bool informed_has_lost_ = false;
};

}  // namespace

std::unique_ptr<Strategy> make_model_strategy_with(const ConfigTable& table,
                                                   const StrategySettings& settings,
                                                   const ModelSettings& model) {
  if (settings.priors.empty() || settings.trials < kLeastSharedBudget) {
    return std::make_unique<ModelSearch>(table, settings, model);
  }
  return std::make_unique<InformedThenCold>(table, settings, model);
}

std::unique_ptr<Strategy> make_model_strategy(const ConfigTable& table,
                                              const StrategySettings& settings) {
  return make_model_strategy_with(table, settings, {});
}

}  // namespace warpfold
