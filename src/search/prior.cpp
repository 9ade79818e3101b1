#include "search/prior.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

namespace warpfold {
namespace {

using Position = ConfigTable::Position;
using Key = std::vector<Position>;  // The table's positions of the shared knobs' values.

constexpr Position kAbsent = std::numeric_limits<Position>::max();

// If the table lacks one of the source's fastest configs, its speed goes to the nearest config,
// provided that they differ in at most kFarthestMove knobs.
constexpr std::size_t kMostMoved = 16;
constexpr int kFarthestMove = 2;

struct SharedKnob {
  std::size_t ours;
  std::size_t theirs;
  std::vector<Position> positions;  // For each of the source's values, its position in the table.
};

std::vector<SharedKnob> shared_knobs(const ConfigTable& table, const ConfigTable& source) {
  std::vector<SharedKnob> shared;
  for (std::size_t k = 0; k < table.knobs.size(); ++k) {
    const std::vector<std::string>& values = table.knobs[k].values;
    const auto counterpart = std::ranges::find(source.knobs, table.knobs[k].name, &TableKnob::name);
    if (counterpart == source.knobs.end() || values.size() < 2) continue;
    SharedKnob knob{k, static_cast<std::size_t>(counterpart - source.knobs.begin())};
    for (const std::string& value : counterpart->values) {
      const auto found = std::ranges::find(values, value);
      knob.positions.push_back(found == values.end() ? kAbsent : found - values.begin());
    }
    if (std::ranges::count(knob.positions, kAbsent) < std::ssize(knob.positions)) {
      shared.push_back(std::move(knob));
    }
  }
  return shared;
}

}  // namespace

std::optional<Prior> make_prior(const ConfigTable& table, const Recording& source) {
  const std::vector<SharedKnob> shared = shared_knobs(table, source.table);
  const std::optional<double> best_us = source.best_us();
  if (shared.empty() || !best_us) return std::nullopt;

  // Of source configs that differ only in unshared knobs, the fastest counts.
  std::map<Key, float> speeds;
  for (ConfigId config = 0; config < source.table.size(); ++config) {
    Key key;
    for (const SharedKnob& knob : shared) {
      key.push_back(knob.positions[source.table.row(config)[knob.theirs]]);
    }
    const std::optional<double> time_us = source.outcomes[config].time_us;
    float& speed = speeds[key];
    if (time_us) speed = std::max(speed, static_cast<float>(*best_us / *time_us));
  }

  Prior prior(table.size(), std::numeric_limits<float>::quiet_NaN());
  std::vector<Key> keys(table.size());
  for (ConfigId config = 0; config < table.size(); ++config) {
    for (const SharedKnob& knob : shared) keys[config].push_back(table.row(config)[knob.ours]);
    if (const auto found = speeds.find(keys[config]); found != speeds.end()) {
      prior[config] = found->second;
    }
  }

  std::vector<std::pair<Key, float>> fastest(std::min(kMostMoved, speeds.size()));
  std::ranges::partial_sort_copy(speeds, fastest,
                                 [](const auto& a, const auto& b) { return a.second > b.second; });
  for (const auto& [key, speed] : fastest) {
    const auto apart = [&](ConfigId config) { return knobs_apart(keys[config], key); };
    const ConfigId nearest = std::ranges::min(table.ranking, {}, apart);
    if (apart(nearest) <= kFarthestMove && std::isnan(prior[nearest])) prior[nearest] = speed;
  }
  if (std::ranges::none_of(prior, [](float speed) { return speed > 0; })) return std::nullopt;
  return prior;
}

}  // namespace warpfold
