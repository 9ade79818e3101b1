#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "schedule/rowwise/rules.hpp"

namespace warpfold {

inline constexpr std::int64_t kMostListed = 500'000;
// Rules can reject nearly all of a huge space, so a walk is bounded by the values that it tries.
inline constexpr std::int64_t kMostSteps = 5'000'000;

// The schedules that break no wasteful rule or, if there are none, as few as can be.
struct Enumeration {
  std::vector<Schedule> schedules;  // In rising order.
  // If they were too many, `schedules` is a fixed sample, and the counts are estimates.
  bool is_whole = true;
  std::int64_t size = 0;
  std::map<std::string, std::int64_t> rejections;  // Combinations of values, by reason.
  std::string last_obstacle;                       // What stopped the schedules that came closest.
  int allowance = 0;                               // The wasteful rules that one may break.
};

Enumeration enumerate(const StageProfile& profile, const Domains& domains,
                      const std::vector<Rule>& rules);

// Schedules of such an enumeration that differ from `centre` in one knob, apart from those that
// then have no effect: along each knob, the nearest and ever fewer of the farther ones.
std::vector<Schedule> find_neighbours(const StageProfile& profile, const Domains& domains,
                                      const std::vector<Rule>& rules, int allowance,
                                      const Schedule& centre);

}  // namespace warpfold
