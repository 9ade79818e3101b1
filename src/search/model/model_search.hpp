#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "search/model/candidate_sampler.hpp"
#include "search/model/refit.hpp"
#include "search/model/settings.hpp"

// Bayesian optimisation with one model: tries the config with the highest expected improvement
// under a Gaussian process. docs/search.md has the method.
namespace warpfold {

class ModelSearch final : public Strategy {
 public:
  static constexpr std::size_t kOpening = 4;  // Trials drawn at random, if there are no estimates.
  static constexpr double kWorthwhileGain = 0.01;

  ModelSearch(const ConfigTable& table, const StrategySettings& settings,
              const ModelSettings& model);

  std::vector<ConfigId> propose(std::size_t count) override;
  void observe(ConfigId config, const Outcome& outcome) override;

  // Marks a config as pending, unless it is already taken: proposed or observed.
  void take(ConfigId config);
  bool has_taken(ConfigId config) const { return states_[config] != State::untried; }
  void set_trials_left(std::size_t trials) { budget_ = taken_.size() + trials; }

  // The time that the fastest quarter of the timed trials reach. Absent if none is timed.
  std::optional<double> lower_quartile_us() const;

 private:
  enum class State : std::uint8_t { untried, pending, timed, failed };

  std::size_t end() const;
  ConfigId choose_opening() const;
  ConfigId choose();
  Eigen::ArrayXf score_candidates() const;
  double margin() const;
  double value_of(ConfigId config) const;
  Eigen::VectorXd values_of(const std::vector<ConfigId>& configs) const;
  std::vector<ConfigId> select(std::vector<ConfigId> configs, std::size_t most) const;
  void update_model();
  void begin_refit();

  const ConfigTable& table_;
  const ModelSettings model_;
  std::size_t budget_;
  const bool may_stop_;
  const Features features_;
  Covariance covariance_;
  CandidateSampler sampler_;

  std::vector<State> states_;
  std::vector<double> times_;
  std::vector<ConfigId> taken_;    // Proposed or observed configs, the oldest first.
  std::vector<ConfigId> fastest_;  // All timed configs, the fastest first.
  bool has_chosen_ = false;
  std::size_t observed_ = 0;
  std::size_t last_gain_ = 0;  // These five are counts of trials taken.
  std::size_t learn_at_ = 0;
  std::size_t posterior_from_ = 0;
  std::size_t refit_from_ = 0;
  std::size_t modelled_ = 0;

  std::optional<ConfigId> centre_;
  std::unique_ptr<Posterior> posterior_;
  std::optional<Refit> refit_;
};

}  // namespace warpfold
