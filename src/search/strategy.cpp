#include "search/strategy.hpp"

#include <fmt/format.h>

#include <array>
#include <unordered_set>

#include "base/error.hpp"
#include "base/suggest.hpp"

namespace warpfold {
namespace {

constexpr std::array<std::pair<std::string_view, StrategyMaker*>, 5> kStrategies = {{
    {"model", make_model_strategy},
    {"evolution", make_evolution_strategy},
    {"local", make_local_strategy},
    {"random", make_random_strategy},
    {"exhaustive", make_exhaustive_strategy},
}};

class FixedOrder final : public Strategy {
 public:
  explicit FixedOrder(std::vector<ConfigId> order) : order_(std::move(order)) {}

  std::vector<ConfigId> propose(std::size_t count) override {
    std::vector<ConfigId> configs;
    for (; next_ < order_.size() && configs.size() < count; ++next_) {
      if (!observed_.contains(order_[next_])) configs.push_back(order_[next_]);
    }
    return configs;
  }

  void observe(ConfigId config, const Outcome& /*outcome*/) override { observed_.insert(config); }

 private:
  std::vector<ConfigId> order_;
  std::size_t next_ = 0;
  std::unordered_set<ConfigId> observed_;
};

}  // namespace

std::vector<std::string_view> strategy_names() {
  std::vector<std::string_view> names;
  for (const auto& [name, make] : kStrategies) names.push_back(name);
  return names;
}

StrategyMaker& find_strategy(std::string_view name) {
  for (const auto& [known, make] : kStrategies) {
    if (known == name) return *make;
  }
  fail("unknown strategy '{}'; choose from {}{}", name, fmt::join(strategy_names(), ", "),
       did_you_mean(name, strategy_names()));
}

std::unique_ptr<Strategy> follow_order(std::vector<ConfigId> order) {
  return std::make_unique<FixedOrder>(std::move(order));
}

}  // namespace warpfold
