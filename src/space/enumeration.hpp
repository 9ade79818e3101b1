#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "space/definition.hpp"

namespace warpfold {

inline constexpr std::int64_t kMostListed = 500'000;
// Rules can reject nearly all of a huge space, so a walk is bounded by the values that it tries.
inline constexpr std::int64_t kMostSteps = 5'000'000;

// The configs that break no wasteful rule or, if there are none, as few as can be.
struct Enumeration {
  std::vector<KnobValues> configs;  // In rising order.
  // If they were too many, `configs` is a fixed sample, and the counts are estimates.
  bool is_whole = true;
  std::int64_t size = 0;
  std::map<std::string, std::int64_t> rejections;  // Combinations of values, by reason.
  std::string last_obstacle;                       // What stopped the configs that came closest.
  int allowance = 0;                               // How many wasteful rules a config may break.
};

// `domains` stands in for the definition's own.
Enumeration enumerate(const SpaceDefinition& definition, const Domains& domains);

// The configs that differ from `centre` in one knob, apart from knobs that then have no effect.
// Along each knob it takes the nearest values, and ever fewer of the farther ones.
std::vector<KnobValues> find_neighbours(const std::vector<Rule>& rules, const Domains& domains,
                                        int allowance, const KnobValues& centre);

}  // namespace warpfold
