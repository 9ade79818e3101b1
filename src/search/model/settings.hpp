#pragma once

#include <memory>

#include "search/strategy.hpp"

// The settings of the `model` strategy that recordings decide. bench/search_settings.cpp judges
// each on kernels that took no part in choosing it.
namespace warpfold {

struct ModelSettings {
  // Scales the initial weight of every feature. With more, a trial says less about other configs.
  double weight_scale = 1;
  // The initial weight of all the combinations of sizes together; see size_combinations.hpp.
  double combinations_weight = 0.8;
  // Added to the prior mean for each size that is a power of two, as hardware tends to favour
  // those.
  double power_bonus = 0.2;
  // The weight of a trial's log time beside its rank, which alone would hide the difference between
  // slow and hopeless.
  double log_time_weight = 0.05;
  // How far an exploring trial must be expected to beat the best, in the unit of the model's
  // values.
  double margin = 0.2;
};

// The `model` strategy, with other settings than its own.
std::unique_ptr<Strategy> make_model_strategy_with(const ConfigTable& table,
                                                   const StrategySettings& settings,
                                                   const ModelSettings& model);

}  // namespace warpfold
