#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "base/outcome.hpp"
#include "search/table.hpp"

namespace warpfold {

class Strategy {
 public:
  virtual ~Strategy() = default;

  // Configs that it has neither proposed nor observed. Fewer than `count` means that it is done.
  // Outcomes come late, so it may be called again before the last ones are observed.
  virtual std::vector<ConfigId> propose(std::size_t count) = 0;

  // Also of configs that it did not propose: the default, and those in the log.
  virtual void observe(ConfigId config, const Outcome& outcome) = 0;
};

struct StrategySettings {
  std::uint64_t seed = 0;
  std::int64_t trials = 0;  // The most that there will be.
};

// The table must outlive the strategy.
using StrategyMaker = std::unique_ptr<Strategy>(const ConfigTable&, const StrategySettings&);

// One for each file of strategies/.
StrategyMaker make_local_strategy;
StrategyMaker make_random_strategy;
StrategyMaker make_exhaustive_strategy;

std::vector<std::string_view> strategy_names();       // The default is the first.
StrategyMaker& find_strategy(std::string_view name);  // Throws InputError.

// For strategies that learn nothing.
std::unique_ptr<Strategy> follow_order(std::vector<ConfigId> order);

}  // namespace warpfold
