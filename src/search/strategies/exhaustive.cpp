#include "search/strategy.hpp"

namespace warpfold {

// The most promising first, so that a run cut short has seen the best part.
std::unique_ptr<Strategy> make_exhaustive_strategy(const ConfigTable& table,
                                                   const StrategySettings& /*settings*/) {
  return follow_order(table.ranking);
}

}  // namespace warpfold
