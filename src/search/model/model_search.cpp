#include "search/model/model_search.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "search/model/estimates.hpp"

namespace warpfold {
namespace {

using Eigen::ArrayXf;
using Eigen::VectorXd;

constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

// Without speed estimates, each of the first trials is the most promising of a random draw.
constexpr int kOpeningDraw = 200;

// Left alone, the model would spend all its trials around the first local optimum. So in most
// trials an improvement counts only beyond a margin. The margin starts small, so that the first
// trials follow the estimates, and shrinks towards the end, when there is no time to pursue a find.
constexpr double kLastMarginShare = 0.1;
constexpr double kTrialsToFullMargin = 20;
constexpr std::size_t kGreedyEvery = 3;

// The least chance of success, so that no config is ruled out.
constexpr float kLeastChance = 0.01F;

// With no budget, it stops after kPatience trials without a gain of kWorthwhileGain.
constexpr std::size_t kPatience = 40;

// These bound the time to choose, whatever the size of the log.
constexpr std::size_t kMostModelled = 256;
constexpr std::size_t kMostLearned = 128;
constexpr std::size_t kLearnEvery = 8;  // Refit once the trials have grown by 1/kLearnEvery.
constexpr std::size_t kSpareTrials =
    96;  // For the trials that come before a posterior is replaced.

// The mean of max(0, x), for a normal x.
float expected_gain(float mean, float deviation) {
  constexpr float kPeak = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
  const float z = std::max(mean / deviation, -8.0F);
  return deviation *
         (kPeak * std::exp(-z * z / 2) + z * std::erfc(-z / std::numbers::sqrt2_v<float>) / 2);
}

// The value that the model fits for a trial, from the fraction of trials that are faster. Slow
// configs differ by a factor of 100 and fast ones by a few percent, so ranks work better than
// times. The cube root spreads out the fast end, over about the range of a relative speed.
double merit_of_rank(double share) { return 1.3 - std::cbrt(share); }

constexpr double kLeastLogSpeed = -4;

}  // namespace

ModelSearch::ModelSearch(const ConfigTable& table, const StrategySettings& settings,
                         const ModelSettings& model)
    : table_(table),
      model_(model),
      budget_(std::min<std::size_t>(settings.trials, table.size())),
      may_stop_(settings.may_stop),
      features_(make_features(table, make_estimates(table, settings.priors, model), model)),
      covariance_(features_),
      sampler_(table, features_, settings.seed),
      states_(table.size(), State::untried),
      times_(table.size(), kUnknown) {}

std::vector<ConfigId> ModelSearch::propose(std::size_t count) {
  std::vector<ConfigId> configs;
  while (configs.size() < count && taken_.size() < table_.size()) {
    if (may_stop_ && taken_.size() >= end()) break;
    configs.push_back(choose());
    take(configs.back());
    has_chosen_ = true;
  }
  return configs;
}

void ModelSearch::observe(ConfigId config, const Outcome& outcome) {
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

std::optional<double> ModelSearch::lower_quartile_us() const {
  if (fastest_.empty()) return std::nullopt;
  return times_[fastest_[(fastest_.size() - 1) / 4]];
}

void ModelSearch::take(ConfigId config) {
  if (states_[config] != State::untried) return;
  states_[config] = State::pending;
  taken_.push_back(config);
}

// The number of trials after which it stops, unless it finds a gain before then.
std::size_t ModelSearch::end() const {
  return may_stop_ && !fastest_.empty() ? std::min(budget_, last_gain_ + kPatience) : budget_;
}

ConfigId ModelSearch::choose_opening() const {
  std::vector<ConfigId> drawn;
  for (const ConfigId config : sampler_.shuffled()) {
    if (states_[config] == State::untried) drawn.push_back(config);
    if (std::ssize(drawn) == kOpeningDraw) break;
  }
  return std::ranges::max(drawn, {}, [&](ConfigId config) { return features_.expected[config]; });
}

ConfigId ModelSearch::choose() {
  if (features_.estimates.cols() == 0 && (taken_.size() < kOpening || fastest_.empty())) {
    return choose_opening();
  }
  update_model();
  const ArrayXf scores = score_candidates();
  std::optional<float> best;
  ConfigId chosen = 0;
  for (Eigen::Index i = 0; i < scores.size(); ++i) {
    const ConfigId config = posterior_->candidates()[i];
    if (states_[config] != State::untried) continue;
    if (!best || scores[i] > *best) std::tie(best, chosen) = std::pair(scores[i], config);
  }
  return chosen;
}

double ModelSearch::margin() const {
  if (taken_.size() % kGreedyEvery == 0) return 0;
  const auto taken = static_cast<double>(taken_.size());
  const double spent = taken / std::max(taken, static_cast<double>(end()));
  return model_.margin * std::min(1.0, taken / kTrialsToFullMargin) *
         std::lerp(1.0, kLastMarginShare, spent);
}

ArrayXf ModelSearch::score_candidates() const {
  const std::vector<ConfigId>& trials = posterior_->trials();
  ArrayXf means = posterior_->means(values_of(trials));
  // The first proposal follows the estimates alone, even if the default has already been
  // observed.
  if (!has_chosen_ && taken_.size() <= 1) return means;
  const double best = fastest_.empty() ? 1 : value_of(fastest_.front());
  ArrayXf scores = (means - (best + margin())).binaryExpr(posterior_->deviations(), &expected_gain);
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

double ModelSearch::value_of(ConfigId config) const {
  if (states_[config] == State::pending) return kUnknown;
  if (states_[config] == State::failed) return merit_of_rank(1);
  const auto time_of = [&](ConfigId each) { return times_[each]; };
  const double time = times_[config];
  const auto faster = std::ranges::lower_bound(fastest_, time, {}, time_of) - fastest_.begin();
  const double rank = static_cast<double>(faster) + 0.5;
  const double log_speed = std::max(kLeastLogSpeed, std::log(times_[fastest_.front()] / time));
  return merit_of_rank(rank / static_cast<double>(fastest_.size())) +
         model_.log_time_weight * log_speed;
}

VectorXd ModelSearch::values_of(const std::vector<ConfigId>& configs) const {
  VectorXd values(configs.size());
  std::ranges::transform(configs, values.begin(),
                         [&](ConfigId config) { return value_of(config); });
  return values;
}

// Picks at most `most` configs: half are the fastest, and the rest the latest.
std::vector<ConfigId> ModelSearch::select(std::vector<ConfigId> configs, std::size_t most) const {
  if (configs.size() <= most) return configs;
  std::vector chosen(fastest_.begin(),
                     fastest_.begin() + std::min<std::ptrdiff_t>(most / 2, std::ssize(fastest_)));
  std::erase_if(configs, [&](ConfigId config) { return std::ranges::count(chosen, config) > 0; });
  chosen.insert(chosen.end(), configs.end() - static_cast<std::ptrdiff_t>(most - chosen.size()),
                configs.end());
  return chosen;
}

// The old posterior stays in use until the new one is complete.
void ModelSearch::update_model() {
  if (taken_.size() > posterior_from_ + kSpareTrials) {  // Many trials were observed at once.
    posterior_.reset();
    refit_.reset();
  }
  for (; modelled_ < taken_.size(); ++modelled_) {
    if (posterior_) posterior_->add(taken_[modelled_]);
    if (refit_) refit_->add(taken_[modelled_]);
  }
  // The candidates lie around the fastest, so they are drawn anew when it changes.
  const bool moved = !fastest_.empty() && centre_ != fastest_.front();
  if (!refit_ && (!posterior_ || moved || taken_.size() >= learn_at_)) begin_refit();
  if (!refit_) return;
  std::unique_ptr<Posterior> next = refit_->advance();
  while (!next && !posterior_) next = refit_->advance();
  if (!next) return;
  covariance_ = next->covariance();
  posterior_ = std::move(next);
  posterior_from_ = refit_from_;
  refit_.reset();
}

void ModelSearch::begin_refit() {
  std::optional<HyperparameterFit> fit;
  if (taken_.size() >= learn_at_) {
    std::vector<ConfigId> timed = taken_;
    std::erase_if(timed, [&](ConfigId config) { return states_[config] != State::timed; });
    timed = select(std::move(timed), kMostLearned);
    if (timed.size() > 1) fit.emplace(features_, timed, values_of(timed));
    learn_at_ = taken_.size() + 1 + std::min(taken_.size(), kMostModelled) / kLearnEvery;
  }
  if (!fastest_.empty()) centre_ = fastest_.front();
  const auto is_untried = [&](ConfigId config) { return states_[config] == State::untried; };
  refit_.emplace(features_, covariance_, std::move(fit), sampler_.draw(fastest_, is_untried),
                 select(taken_, kMostModelled), kSpareTrials);
  refit_from_ = taken_.size();
}

}  // namespace warpfold
