#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "space/definition.hpp"

// Lists the configs that a space's rules allow, by backtracking over the knobs. A space that is too
// large to list is sampled instead.
namespace warpfold {

inline constexpr std::int64_t kMostListed = 500'000;
// Rules can reject nearly all of a huge space, so the number of values tried is limited too.
inline constexpr std::int64_t kMostSteps = 5'000'000;

// The legal configs that break no wasteful rule or, if there are none, those that break the fewest.
struct Enumeration {
  std::vector<KnobValues> configs;  // In rising order.
  // False if there were too many. Then `configs` is a fixed sample, and the counts are estimates.
  bool is_whole = true;
  std::int64_t size = 0;
  std::map<std::string, std::int64_t> rejections;  // How many combinations each reason rejected.
  std::string last_obstacle;  // Why the configs that came closest were illegal.
  int allowance = 0;          // How many wasteful rules a config may break.
};

// Uses `domains` in place of the definition's own.
Enumeration enumerate(const SpaceDefinition& definition, const Domains& domains);

// The first legal combination of `domains`, which may be in any order. Absent if kMostSteps find
// none.
std::optional<KnobValues> first_legal(const std::vector<Rule>& rules, const Domains& domains);

// The configs that differ from `centre` in one knob, with any knob that then has no effect reset.
// For each knob it takes the nearest values, and ever fewer of the farther ones.
std::vector<KnobValues> find_neighbours(const std::vector<Rule>& rules, const Domains& domains,
                                        int allowance, const KnobValues& centre);

}  // namespace warpfold
