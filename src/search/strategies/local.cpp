// Local search. It starts with diverse configs that have good cost estimates, and then tries the
// neighbours of the fastest so far. It learns how each change of a knob tends to affect the time,
// and tries the most promising changes first.

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <tuple>
#include <unordered_map>

#include "base/numbers.hpp"
#include "search/strategy.hpp"

namespace warpfold {
namespace {

using Position = ConfigTable::Position;

constexpr std::int64_t kLeastOpening = 4;
constexpr std::int64_t kMostOpening = 32;
constexpr std::int64_t kExploreEvery = 6;  // Explore now and then, to escape a local minimum.
constexpr std::size_t kLocalCentres = 4;

// In units of log time.
constexpr double kStepCost = 0.02;
constexpr double kWorstEffect = 0.7;

// When exploring, the cost of being ranked last. A config whose values are all untried gains 1.
constexpr double kRankCost = 1.5;

struct Move {
  std::size_t knob;
  Position from;
  Position to;

  auto operator<=>(const Move&) const = default;
};

// The nearest valid config once a move is made. Constraints may force other knobs to follow.
struct Neighbour {
  ConfigId config;
  Move move;
  int distance;
};

// Changing another knob costs more than going one value further.
int distance(std::span<const Position> a, std::span<const Position> b) {
  int total = 0;
  for (std::size_t k = 0; k < a.size(); ++k) total += a[k] == b[k] ? 0 : 1 + std::abs(a[k] - b[k]);
  return total;
}

class LocalSearch final : public Strategy {
 public:
  LocalSearch(const ConfigTable& table, const StrategySettings& settings)
      : table_(table),
        seed_(mix(settings.seed)),
        opening_(std::clamp(settings.trials / 4, kLeastOpening, kMostOpening)),
        taken_(table.size()) {
    for (const TableKnob& knob : table.knobs) novelty_.emplace_back(knob.values.size(), 1.0);
  }

  std::vector<ConfigId> propose(std::size_t count) override {
    std::vector<ConfigId> configs;
    while (configs.size() < count && taken_count_ < std::ssize(taken_)) {
      const bool explores = taken_count_ < opening_ || taken_count_ % kExploreEvery == 0;
      const std::optional<ConfigId> near = explores ? std::nullopt : best_neighbour();
      configs.push_back(near ? *near : explore());
      take(configs.back());
    }
    return configs;
  }

  void observe(ConfigId config, const Outcome& outcome) override {
    take(config);
    const double cost =
        outcome.time_us ? std::log(*outcome.time_us) : std::numeric_limits<double>::infinity();
    if (outcome.time_us) centres_.emplace(cost, config);
    if (const auto origin = origins_.extract(config)) {
      Effect& effect = effects_[origin.mapped().move];
      effect.total += std::clamp(cost - origin.mapped().cost, -kWorstEffect, kWorstEffect);
      effect.count += 1;
    }
  }

 private:
  struct Origin {
    Move move;
    double cost;
  };
  struct Effect {
    double total = 0;
    int count = 0;
  };

  void take(ConfigId config) {
    if (taken_[config]) return;
    taken_[config] = true;
    ++taken_count_;
    const auto row = table_.row(config);
    for (std::size_t k = 0; k < row.size(); ++k) {
      double& novelty = novelty_[k][row[k]];
      novelty /= 1 + novelty;  // 1, 1/2, 1/3, ...
    }
  }

  // Breaks ties, by the seed.
  double jitter(ConfigId config) const { return 1e-5 * double(mix(seed_ + config) % 1000); }

  ConfigId explore() const {
    const auto varying = static_cast<double>(std::max<std::int64_t>(
        1, std::ranges::count_if(novelty_, [](const auto& values) { return values.size() > 1; })));
    double most_novelty = 0;
    for (const auto& values : novelty_) most_novelty += std::ranges::max(values) / varying;

    ConfigId best = 0;
    double best_score = -std::numeric_limits<double>::infinity();
    for (std::size_t rank = 0; rank < table_.size(); ++rank) {
      double score = -kRankCost * static_cast<double>(rank) / static_cast<double>(table_.size());
      if (score + most_novelty < best_score) break;
      const ConfigId config = table_.ranking[rank];
      if (taken_[config]) continue;
      const auto row = table_.row(config);
      for (std::size_t k = 0; k < row.size(); ++k) score += novelty_[k][row[k]] / varying;
      score -= jitter(config);
      if (score > best_score) std::tie(best, best_score) = std::pair(config, score);
    }
    return best;
  }

  std::optional<ConfigId> best_neighbour() {
    std::optional<std::tuple<double, ConfigId, Move, double>> best;
    std::size_t seen = 0;
    for (auto centre = centres_.begin(); centre != centres_.end() && seen < kLocalCentres;) {
      const auto [cost, config] = *centre;
      std::vector<Neighbour>& near = neighbours(config);
      std::erase_if(near, [&](const Neighbour& each) { return taken_[each.config]; });
      for (const Neighbour& each : near) {
        // The estimate from the distance counts as one observation.
        const Effect& effect = effects_[each.move];
        const double change = (kStepCost * each.distance + effect.total) / (1 + effect.count);
        const std::tuple option(cost + change + jitter(each.config), each.config, each.move, cost);
        if (!best || option < *best) best = option;
      }
      seen += near.empty() ? 0 : 1;
      centre = near.empty() ? centres_.erase(centre) : std::next(centre);
    }
    if (!best) return std::nullopt;
    const auto [expected, config, move, cost] = *best;
    origins_[config] = {move, cost};
    return config;
  }

  std::vector<Neighbour>& neighbours(ConfigId centre) {
    const auto [place, is_new] = neighbours_.try_emplace(centre);
    if (!is_new) return place->second;

    constexpr int kNone = std::numeric_limits<int>::max();
    std::vector<std::vector<Neighbour>> nearest;
    for (const TableKnob& knob : table_.knobs) {
      nearest.emplace_back(knob.values.size(), Neighbour{.distance = kNone});
    }
    const auto from = table_.row(centre);
    for (const ConfigId config : table_.ranking) {
      const auto to = table_.row(config);
      const int apart = distance(from, to);
      for (std::size_t k = 0; k < to.size(); ++k) {
        Neighbour& kept = nearest[k][to[k]];
        if (apart < kept.distance && to[k] != from[k]) kept = {config, {k, from[k], to[k]}, apart};
      }
    }
    for (const auto& values : nearest) {
      std::ranges::copy_if(values, std::back_inserter(place->second),
                           [](const Neighbour& each) { return each.distance != kNone; });
    }
    return place->second;
  }

  const ConfigTable& table_;
  std::uint64_t seed_;
  std::int64_t opening_;
  std::vector<bool> taken_;
  std::int64_t taken_count_ = 0;
  std::vector<std::vector<double>> novelty_;  // Of each value of each knob.
  std::multimap<double, ConfigId> centres_;   // By log time, while they have untried neighbours.
  std::unordered_map<ConfigId, std::vector<Neighbour>> neighbours_;
  std::unordered_map<ConfigId, Origin> origins_;
  std::map<Move, Effect> effects_;
};

}  // namespace

std::unique_ptr<Strategy> make_local_strategy(const ConfigTable& table,
                                              const StrategySettings& settings) {
  return std::make_unique<LocalSearch>(table, settings);
}

}  // namespace warpfold
