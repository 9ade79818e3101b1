#include "space/table.hpp"

#include <algorithm>
#include <numeric>
#include <queue>

#include "base/numbers.hpp"

namespace warpfold {
namespace {

class Pairs {
 public:
  explicit Pairs(const ConfigTable& table) : table_(table) {
    for (const TableKnob& knob : table.knobs) {
      starts_.push_back(values_);
      values_ += knob.values.size();
    }
    covered_.resize(values_ * values_);
  }

  int count_new(ConfigId config) {
    int count = 0;
    each_pair(config, [&](bool covered) { count += covered ? 0 : 1; });
    return count;
  }

  void cover(ConfigId config) {
    each_pair(config, [](std::vector<bool>::reference covered) { covered = true; });
  }

 private:
  // A knob pairs with itself too, so that a table of one knob is covered.
  void each_pair(ConfigId config, const auto& visit) {
    const auto row = table_.row(config);
    for (std::size_t a = 0; a < row.size(); ++a) {
      for (std::size_t b = a; b < row.size(); ++b) {
        visit(covered_[(starts_[a] + row[a]) * values_ + starts_[b] + row[b]]);
      }
    }
  }

  const ConfigTable& table_;
  std::vector<std::size_t> starts_;  // Where each knob's values begin, among those of all.
  std::size_t values_ = 0;
  std::vector<bool> covered_;
};

}  // namespace

ConfigTable make_table(const Space& space, std::span<const KnobValues> configs) {
  ConfigTable table;
  for (std::size_t k = 0; k < space.knobs().size(); ++k) {
    const Knob& knob = space.knobs()[k];
    TableKnob& column = table.knobs.emplace_back(knob.name);
    for (const int value : space.domain(k)) {
      column.values.push_back(knob.spell(value));
      if (knob.words.empty()) column.numbers.push_back(value);
      if (!knob.numbers.empty()) column.numbers.push_back(knob.numbers[value]);
    }
  }
  std::vector<double>& costs = table.costs;
  for (const KnobValues& config : configs) {
    for (std::size_t k = 0; k < config.size(); ++k) {
      const std::vector<int>& domain = space.domain(k);
      table.positions.push_back(std::ranges::lower_bound(domain, config[k]) - domain.begin());
    }
    costs.push_back(space.cost(config));
  }
  table.ranking.resize(costs.size());
  std::iota(table.ranking.begin(), table.ranking.end(), 0);
  std::ranges::sort(table.ranking, {},
                    [&](ConfigId config) { return std::pair(costs[config], config); });
  if (!space.definition().cost) costs.clear();
  return table;
}

std::vector<ConfigId> cover_pairs(const ConfigTable& table, std::uint64_t seed) {
  const std::vector<ConfigId> order = shuffled_configs(table, seed);
  Pairs pairs(table);
  // Lazy greedy set cover. A config's gain only falls, so a stale one is an upper bound, and most
  // never need recounting.
  std::priority_queue<std::pair<int, std::size_t>> gains;
  for (std::size_t i = 0; i < order.size(); ++i) gains.emplace(pairs.count_new(order[i]), i);
  std::vector<ConfigId> chosen;
  while (!gains.empty()) {
    const auto [stale, i] = gains.top();
    gains.pop();
    if (const int gain = pairs.count_new(order[i]); gain == stale) {
      pairs.cover(order[i]);
      chosen.push_back(order[i]);
    } else if (gain > 0) {
      gains.emplace(gain, i);
    }
  }
  return chosen;
}

std::vector<ConfigId> shuffled_configs(const ConfigTable& table, std::uint64_t seed) {
  std::vector<ConfigId> order(table.size());
  std::iota(order.begin(), order.end(), 0);
  Random(seed).shuffle(order);
  return order;
}

}  // namespace warpfold
