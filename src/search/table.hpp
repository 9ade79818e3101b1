#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace warpfold {

class Space;

// A row of the table, and a position in Space::configs().
using ConfigId = std::uint32_t;

// All that a strategy sees of a space, so that it serves kernels from any source.
struct ConfigTable {
  using Position = std::uint16_t;  // Of a value among its knob's, which are in rising order.

  std::vector<std::size_t> value_counts;  // Of each knob.
  std::vector<Position> positions;        // A row for each valid config.
  std::vector<ConfigId> ranking;          // Every config, the most promising first.

  std::size_t size() const { return ranking.size(); }
  std::size_t knobs() const { return value_counts.size(); }
  std::span<const Position> row(ConfigId config) const {
    return std::span(positions).subspan(config * knobs(), knobs());
  }
};

ConfigTable make_table(const Space& space);

// A few configs that between them have every pair of knob values that any config has.
std::vector<ConfigId> cover_pairs(const ConfigTable& table, std::uint64_t seed);

// Every config, in a random order.
std::vector<ConfigId> shuffled_configs(const ConfigTable& table, std::uint64_t seed);

}  // namespace warpfold
