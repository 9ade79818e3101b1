#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "base/outcome.hpp"
#include "space/table.hpp"

namespace warpfold {

inline constexpr std::int64_t kDefaultTrials = 200;  // The most, where no budget is given.

class Strategy {
 public:
  virtual ~Strategy() = default;

  // Configs that it has neither proposed nor observed. Fewer than `count` means that it is done.
  // Outcomes come late, so it may be called again before the last ones are observed.
  virtual std::vector<ConfigId> propose(std::size_t count) = 0;

  // Also of configs that it did not propose: the default, and those in the log.
  virtual void observe(ConfigId config, const Outcome& outcome) = 0;
};

// What a related problem or device says of each config: its best time over the config's, 0 for a
// failure, and NaN where it does not know.
using Prior = std::vector<float>;

struct StrategySettings {
  std::uint64_t seed = 0;
  std::int64_t trials = 0;  // The most that there will be.
  bool may_stop = false;    // Before that, once more trials are unlikely to pay.
  std::vector<Prior> priors;
};

// The table must outlive the strategy.
using StrategyMaker = std::unique_ptr<Strategy>(const ConfigTable&, const StrategySettings&);

// One for each file of strategies/.
StrategyMaker make_model_strategy;
StrategyMaker make_evolution_strategy;
StrategyMaker make_local_strategy;
StrategyMaker make_random_strategy;
StrategyMaker make_exhaustive_strategy;

std::vector<std::string_view> strategy_names();       // The default is the first.
StrategyMaker& find_strategy(std::string_view name);  // Throws InputError.

// For strategies that learn nothing.
std::unique_ptr<Strategy> follow_order(std::vector<ConfigId> order);

}  // namespace warpfold
