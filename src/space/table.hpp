#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "space/space.hpp"

// A search space as a table, with a column for each knob and a row for each config. This is all
// that a search strategy sees, so strategies work for kernels from any source.
namespace warpfold {

struct TableKnob {
  std::string name;                 // Used only to match the knob with another table's.
  std::vector<std::string> values;  // As text.
  std::vector<double> numbers;      // The values as numbers, in rising order. Empty for words.
};

// The valid configs of one stage.
struct ConfigTable {
  using Position = std::uint16_t;  // An index into a knob's `values`.

  std::vector<TableKnob> knobs;
  std::vector<Position> positions;  // Row-major, with a row for each config.
  std::vector<ConfigId> ranking;    // Every config, the most promising first.
  std::vector<double> costs;        // Each config's cost estimate, in any unit. May be empty.

  std::size_t size() const { return ranking.size(); }
  std::span<const Position> row(ConfigId config) const {
    return std::span(positions).subspan(config * knobs.size(), knobs.size());
  }
};

// Makes a row for each of `configs`, which must belong to the space.
ConfigTable make_table(const Space& space, std::span<const KnobValues> configs);

// In how many knobs two rows differ.
inline int knobs_apart(std::span<const ConfigTable::Position> a,
                       std::span<const ConfigTable::Position> b) {
  int count = 0;
  for (std::size_t k = 0; k < a.size(); ++k) count += a[k] == b[k] ? 0 : 1;
  return count;
}

// A pairwise test set: a few configs that together have every pair of knob values in the table.
std::vector<ConfigId> cover_pairs(const ConfigTable& table, std::uint64_t seed);

// Every config, in a random order.
std::vector<ConfigId> shuffled_configs(const ConfigTable& table, std::uint64_t seed);

}  // namespace warpfold
