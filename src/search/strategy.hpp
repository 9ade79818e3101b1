#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "base/outcome.hpp"
#include "space/table.hpp"

// The interface of a search strategy. It proposes configs from a table and observes their outcomes,
// and knows nothing of kernels or devices.
namespace warpfold {

inline constexpr std::int64_t kDefaultTrials = 200;  // The limit if no budget is given.

class Strategy {
 public:
  virtual ~Strategy() = default;

  // Returns configs that it has neither proposed nor observed. Fewer than `count` means that it is
  // done. It may be called again before the earlier proposals' outcomes are observed.
  virtual std::vector<ConfigId> propose(std::size_t count) = 0;

  // Also called for configs that it did not propose: the default, and those in the log.
  virtual void observe(ConfigId config, const Outcome& outcome) = 0;
};

// Each config's relative speed on a related problem or device: the best time there divided by the
// config's. It is 0 for a failure, and NaN if unknown.
using Prior = std::vector<float>;

struct StrategySettings {
  std::uint64_t seed = 0;
  std::int64_t trials = 0;  // The trial budget.
  bool may_stop = false;    // It may stop early, once more trials are unlikely to pay.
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

// A strategy that proposes configs in a fixed order.
std::unique_ptr<Strategy> follow_order(std::vector<ConfigId> order);

}  // namespace warpfold
