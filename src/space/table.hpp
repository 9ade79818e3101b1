#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "space/space.hpp"

namespace warpfold {

struct TableKnob {
  std::string name;                 // Only for matching it with another table's.
  std::vector<std::string> values;  // As they are spelled.
  std::vector<double> numbers;      // The same, in rising order. Empty if they are words.
};

// All that a strategy sees of a space, so that it serves kernels from any source.
struct ConfigTable {
  using Position = std::uint16_t;  // Of a value among its knob's.

  std::vector<TableKnob> knobs;
  std::vector<Position> positions;  // A row for each valid config.
  std::vector<ConfigId> ranking;    // Every config, the most promising first.
  std::vector<double> costs;        // A guess at each config's time, in any unit. May be empty.

  std::size_t size() const { return ranking.size(); }
  std::span<const Position> row(ConfigId config) const {
    return std::span(positions).subspan(config * knobs.size(), knobs.size());
  }
};

// A row for each of some configs that the space holds.
ConfigTable make_table(const Space& space, std::span<const KnobValues> configs);

// In how many knobs two rows differ.
inline int knobs_apart(std::span<const ConfigTable::Position> a,
                       std::span<const ConfigTable::Position> b) {
  int count = 0;
  for (std::size_t k = 0; k < a.size(); ++k) count += a[k] == b[k] ? 0 : 1;
  return count;
}

// A few configs that between them have every pair of knob values that any config has.
std::vector<ConfigId> cover_pairs(const ConfigTable& table, std::uint64_t seed);

// Every config, in a random order.
std::vector<ConfigId> shuffled_configs(const ConfigTable& table, std::uint64_t seed);

}  // namespace warpfold
