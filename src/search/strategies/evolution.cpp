// A steady-state genetic search: each child has its knobs from two of the fastest so far, one of
// them perhaps changed, and is moved to the nearest valid config that is untried.

#include <algorithm>

#include "base/numbers.hpp"
#include "search/strategy.hpp"

namespace warpfold {
namespace {

using Position = ConfigTable::Position;

constexpr std::size_t kPopulation = 10;

class Evolution final : public Strategy {
 public:
  Evolution(const ConfigTable& table, const StrategySettings& settings)
      : table_(table), random_(settings.seed), untried_(shuffled_configs(table, settings.seed)) {
    for (std::size_t k = 0; k < table.knobs.size(); ++k) {
      if (table.knobs[k].values.size() > 1) varying_.push_back(k);
    }
  }

  std::vector<ConfigId> propose(std::size_t count) override {
    std::vector<ConfigId> configs;
    while (configs.size() < count && !untried_.empty()) {
      const bool is_initial = table_.size() - untried_.size() < kPopulation || population_.empty();
      configs.push_back(is_initial ? untried_.back() : nearest(breed()));
      std::erase(untried_, configs.back());
    }
    return configs;
  }

  void observe(ConfigId config, const Outcome& outcome) override {
    std::erase(untried_, config);
    if (!outcome.time_us) return;
    const std::pair member(*outcome.time_us, config);
    population_.insert(std::ranges::upper_bound(population_, member), member);
    if (population_.size() > kPopulation) population_.pop_back();
  }

 private:
  // The faster of two.
  std::span<const Position> parent() {
    const std::size_t size = population_.size();
    return table_.row(population_[std::min(random_.below(size), random_.below(size))].second);
  }

  std::vector<Position> breed() {
    const auto mother = parent();
    const auto father = parent();
    std::vector<Position> child(mother.begin(), mother.end());
    for (const std::size_t k : varying_) {
      if (random_.below(2) == 0) child[k] = father[k];
      if (random_.below(varying_.size()) == 0)
        child[k] = random_.below(table_.knobs[k].values.size());
    }
    return child;
  }

  ConfigId nearest(const std::vector<Position>& child) const {
    return std::ranges::min(
        untried_, {}, [&](ConfigId config) { return knobs_apart(table_.row(config), child); });
  }

  const ConfigTable& table_;
  Random random_;
  std::vector<ConfigId> untried_;  // In a random order, which breaks ties.
  std::vector<std::size_t> varying_;
  std::vector<std::pair<double, ConfigId>> population_;  // The fastest first.
};

}  // namespace

std::unique_ptr<Strategy> make_evolution_strategy(const ConfigTable& table,
                                                  const StrategySettings& settings) {
  return std::make_unique<Evolution>(table, settings);
}

}  // namespace warpfold
