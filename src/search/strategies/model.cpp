// Tries the config that a Gaussian process expects to gain most on the fastest so far.
// docs/search.md has the method.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <optional>

#include "base/numbers.hpp"
#include "search/model/guesses.hpp"
#include "search/model/process.hpp"
#include "search/strategy.hpp"

namespace warpfold {
namespace {

using Eigen::ArrayXf;
using Eigen::VectorXd;

constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

constexpr int kOpening = 4;  // Random trials, where there is no guess to start from.
constexpr double kPolishShare = 0.1;

// Left alone, the model would spend all its trials on the first hill. So for most of them a gain
// counts only past a margin. That grows over the first trials, which thus follow the guesses.
constexpr double kMargin = 0.25;
constexpr double kTrialsToFullMargin = 20;
constexpr std::size_t kGreedyEvery = 3;

constexpr float kLeastChance = 0.01F;  // Of running, so that no config is ruled out.

// With no budget, it polishes and stops once this many trials have not gained this much.
constexpr std::size_t kPatience = 40;
constexpr double kWorthwhileGain = 0.01;

// These bound the time to choose, whatever the size of the space and of the log.
constexpr int kCandidates = 2048;
constexpr int kCentres = 4;
constexpr std::size_t kMostModelled = 256;
constexpr std::size_t kMostLearned = 128;
constexpr std::size_t kRefitEvery = 8;  // As a part of the trials modelled.

// The mean of max(0, x), for a normal x.
float expected_gain(float mean, float deviation) {
  constexpr float kPeak = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
  const float z = std::max(mean / deviation, -8.0F);
  return deviation *
         (kPeak * std::exp(-z * z / 2) + z * std::erfc(-z / std::numbers::sqrt2_v<float>) / 2);
}

// What the model learns of a trial, from the share of trials that are faster. Slow configs differ
// by a factor of 100 and fast ones by a few percent, so ranks serve better than times. The root
// spreads the fast end, over about the range of a relative speed.
double merit_of_rank(double share) { return 1.3 - std::cbrt(share); }

class ModelSearch final : public Strategy {
 public:
  ModelSearch(const ConfigTable& table, const StrategySettings& settings)
      : table_(table),
        budget_(std::min<std::size_t>(settings.trials, table.size())),
        may_stop_(settings.may_stop),
        features_(make_features(table, make_guesses(table, settings.priors))),
        covariance_(features_),
        random_(settings.seed),
        shuffled_(shuffled_configs(table, settings.seed)),
        states_(table.size(), State::untried),
        times_(table.size(), kUnknown) {
    if (features_.guesses.cols() == 0) return;
    const Eigen::VectorXf mean = features_.guesses.rowwise().mean();
    promising_ = shuffled_;
    std::ranges::sort(promising_, {},
                      [&](ConfigId config) { return std::pair(-mean[config], config); });
  }

  std::vector<ConfigId> propose(std::size_t count) override {
    std::vector<ConfigId> configs;
    while (configs.size() < count && taken_.size() < table_.size() && !is_done()) {
      configs.push_back(choose());
      take(configs.back());
    }
    return configs;
  }

  void observe(ConfigId config, const Outcome& outcome) override {
    take(config);
    if (states_[config] != State::pending) return;
    states_[config] = outcome.time_us ? State::timed : State::failed;
    ++observed_;
    if (!outcome.time_us) return;
    times_[config] = *outcome.time_us;
    if (fastest_.empty() || times_[config] < times_[fastest_.front()] * (1 - kWorthwhileGain)) {
      last_gain_ = taken_.size();
    }
    const auto time_of = [&](ConfigId each) { return times_[each]; };
    fastest_.insert(std::ranges::upper_bound(fastest_, times_[config], {}, time_of), config);
  }

 private:
  enum class State : std::uint8_t { untried, pending, timed, failed };

  void take(ConfigId config) {
    if (states_[config] != State::untried) return;
    states_[config] = State::pending;
    taken_.push_back(config);
  }

  // The trial after which it ends, as things stand.
  std::size_t end() const {
    return may_stop_ && !fastest_.empty() ? std::min(budget_, last_gain_ + kPatience) : budget_;
  }
  bool is_done() const { return may_stop_ && taken_.size() >= end(); }
  bool is_polishing() const {
    return !fastest_.empty() &&
           static_cast<double>(taken_.size()) >= (1 - kPolishShare) * static_cast<double>(end());
  }

  ConfigId choose() {
    if (promising_.empty() && (std::ssize(taken_) < kOpening || fastest_.empty())) {
      return *std::ranges::find(shuffled_, State::untried,
                                [&](ConfigId config) { return states_[config]; });
    }
    update_model();
    const bool polishes = is_polishing();
    const ArrayXf scores = score_candidates(polishes);
    std::optional<std::pair<bool, float>> best;
    ConfigId chosen = 0;
    for (Eigen::Index i = 0; i < scores.size(); ++i) {
      const ConfigId config = candidates_[i];
      if (states_[config] != State::untried) continue;
      const std::pair merit(
          polishes && knobs_apart(table_.row(config), table_.row(fastest_.front())) == 1,
          scores[i]);
      if (!best || merit > *best) std::tie(best, chosen) = std::pair(merit, config);
    }
    return chosen;
  }

  ArrayXf score_candidates(bool polishes) const {
    const std::vector<ConfigId>& trials = posterior_->trials();
    ArrayXf means = posterior_->means(values_of(trials));
    if (taken_.empty()) return means;
    const double best = fastest_.empty() ? 1 : value_of(fastest_.front());
    const bool greedy = polishes || taken_.size() % kGreedyEvery == 0;
    const double margin =
        greedy ? 0
               : kMargin * std::min(1.0, static_cast<double>(taken_.size()) / kTrialsToFullMargin);
    ArrayXf scores = (means - (best + margin)).binaryExpr(posterior_->deviations(), &expected_gain);
    if (observed_ > fastest_.size()) {
      VectorXd failures(trials.size());
      for (Eigen::Index i = 0; i < failures.size(); ++i) {
        const State state = states_[trials[i]];
        failures[i] =
            state == State::pending ? kUnknown : static_cast<double>(state == State::failed);
      }
      scores *= (1 - posterior_->departures(failures)).max(kLeastChance).min(1.0F);
    }
    return scores;
  }

  double value_of(ConfigId config) const {
    if (states_[config] == State::pending) return kUnknown;
    if (states_[config] == State::failed) return merit_of_rank(1);
    const auto time_of = [&](ConfigId each) { return times_[each]; };
    const auto faster =
        std::ranges::lower_bound(fastest_, times_[config], {}, time_of) - fastest_.begin();
    return merit_of_rank((static_cast<double>(faster) + 0.5) /
                         static_cast<double>(fastest_.size()));
  }

  VectorXd values_of(const std::vector<ConfigId>& configs) const {
    VectorXd values(configs.size());
    std::ranges::transform(configs, values.begin(),
                           [&](ConfigId config) { return value_of(config); });
    return values;
  }

  // At most so many of the configs: the fastest for one half, and the latest for the other.
  std::vector<ConfigId> select(std::vector<ConfigId> configs, std::size_t most) const {
    if (configs.size() <= most) return configs;
    std::vector chosen(fastest_.begin(),
                       fastest_.begin() + std::min<std::ptrdiff_t>(most / 2, std::ssize(fastest_)));
    std::erase_if(configs, [&](ConfigId config) { return std::ranges::count(chosen, config) > 0; });
    chosen.insert(chosen.end(), configs.end() - static_cast<std::ptrdiff_t>(most - chosen.size()),
                  configs.end());
    return chosen;
  }

  void update_model() {
    const bool refits = taken_.size() >= refit_at_;
    if (refits) {
      std::vector<ConfigId> timed = taken_;
      std::erase_if(timed, [&](ConfigId config) { return states_[config] != State::timed; });
      timed = select(std::move(timed), kMostLearned);
      if (timed.size() > 1) covariance_.learn(Points(features_, timed), values_of(timed));
      refit_at_ = taken_.size() + 1 + std::min(taken_.size(), kMostModelled) / kRefitEvery;
    }
    // The candidates lie around the fastest, so they are chosen anew when it changes.
    if (refits || (!fastest_.empty() && centre_ != fastest_.front())) {
      if (!fastest_.empty()) centre_ = fastest_.front();
      choose_candidates();
      const std::vector<ConfigId> trials = select(taken_, kMostModelled);
      posterior_.emplace(features_, covariance_, candidates_,
                         trials.size() + refit_at_ - taken_.size());
      for (const ConfigId config : trials) posterior_->add(config);
      modelled_ = taken_.size();
    }
    for (; modelled_ < taken_.size(); ++modelled_) posterior_->add(taken_[modelled_]);
  }

  // Half are near the fastest few, a quarter are the best by the guesses, and the rest are random.
  void choose_candidates() {
    candidates_.clear();
    std::vector<bool> chosen(table_.size());
    const auto fill = [&](const std::vector<ConfigId>& from, std::size_t start, std::size_t size) {
      for (std::size_t i = 0; i < from.size() && candidates_.size() < size; ++i) {
        const ConfigId config = from[(start + i) % from.size()];
        if (chosen[config] || states_[config] != State::untried) continue;
        chosen[config] = true;
        candidates_.push_back(config);
      }
    };
    std::vector<std::vector<ConfigId>> rings(table_.knobs.size() + 1);
    for (ConfigId config = 0; config < table_.size() && !fastest_.empty(); ++config) {
      int apart = std::numeric_limits<int>::max();
      for (int c = 0; c < kCentres && c < std::ssize(fastest_); ++c) {
        apart = std::min(apart, knobs_apart(table_.row(config), table_.row(fastest_[c])));
      }
      rings[apart].push_back(config);
    }
    for (std::vector<ConfigId>& ring : rings) {
      if (std::ssize(candidates_) == kCandidates / 2) break;
      random_.shuffle(ring);
      fill(ring, 0, kCandidates / 2);
    }
    fill(promising_, 0, candidates_.size() + kCandidates / 4);
    fill(shuffled_, random_.below(table_.size()), kCandidates);
  }

  const ConfigTable& table_;
  const std::size_t budget_;
  const bool may_stop_;
  const Features features_;
  Covariance covariance_;
  Random random_;
  const std::vector<ConfigId> shuffled_;
  std::vector<ConfigId> promising_;  // By the guesses. Empty if there are none.

  std::vector<State> states_;
  std::vector<double> times_;
  std::vector<ConfigId> taken_;    // In the order they were.
  std::vector<ConfigId> fastest_;  // All that are timed, in order.
  std::size_t observed_ = 0;
  std::size_t last_gain_ = 0;  // These three are counts of trials taken.
  std::size_t refit_at_ = 0;
  std::size_t modelled_ = 0;

  std::optional<ConfigId> centre_;
  std::vector<ConfigId> candidates_;
  std::optional<Posterior> posterior_;
};

}  // namespace

std::unique_ptr<Strategy> make_model_strategy(const ConfigTable& table,
                                              const StrategySettings& settings) {
  return std::make_unique<ModelSearch>(table, settings);
}

}  // namespace warpfold
