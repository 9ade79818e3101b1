#include "search/strategy.hpp"

namespace warpfold {

std::unique_ptr<Strategy> make_random_strategy(const ConfigTable& table,
                                               const StrategySettings& settings) {
  return follow_order(shuffled_configs(table, settings.seed));
}

}  // namespace warpfold
