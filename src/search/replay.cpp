#include "search/replay.hpp"

#include <algorithm>

namespace warpfold {

Replayed replay(const Recording& recording, StrategyMaker& make, const StrategySettings& settings,
                std::int64_t batch) {
  return replay(recording, *make(recording.table, settings), settings.trials, batch);
}

Replayed replay(const Recording& recording, Strategy& strategy, std::int64_t trials,
                std::int64_t batch) {
  const double best_us = recording.best_us().value_or(0);
  Replayed result;
  while (result.trials < trials) {
    const auto configs = strategy.propose(std::min(batch, trials - result.trials));
    if (configs.empty()) break;
    result.trials += std::ssize(configs);
    for (const ConfigId config : configs) {
      const Outcome& outcome = recording.outcomes[config];
      strategy.observe(config, outcome);
      const double fraction = outcome.time_us ? best_us / *outcome.time_us : 0;
      result.fraction_of_optimum = std::max(result.fraction_of_optimum, fraction);
    }
  }
  return result;
}

}  // namespace warpfold
