#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <numeric>

#include "space/definition.hpp"

// What every schedule family uses to define its space.
//
// A family has a Profile of the stage, which no schedule changes; a Schedule, with a field for each
// knob; and a Geometry of the two, from which its rules, cost estimate and lowering read.
namespace warpfold {

// Every field of a Schedule is an int, or an enum that is stored as one, in the order of its knobs.
template <typename Schedule>
Schedule decode_schedule(const KnobValues& values) {
  std::array<int, sizeof(Schedule) / sizeof(int)> fields;
  std::copy_n(values.begin(), fields.size(), fields.begin());
  return std::bit_cast<Schedule>(fields);
}

inline std::vector<int> powers_of_two(int most) {
  std::vector<int> values;
  for (int value = 1; value <= most; value *= 2) values.push_back(value);
  return values;
}

inline bool is_power_of_two(int value) { return std::has_single_bit(static_cast<unsigned>(value)); }

// Collects a family's domains and rules. The definition keeps the profile alive.
template <typename Geometry>
class SpaceBuilder {
 public:
  using Profile = std::remove_cvref_t<decltype(Geometry::profile)>;
  using Schedule = decltype(Geometry::schedule);
  using Test = bool (*)(const Schedule&, const Geometry&, const Profile&);

  // Each knob's domain starts as all of its words, or else its least value.
  SpaceBuilder(std::shared_ptr<const Profile> profile, const std::vector<Knob>& knobs)
      : definition{.knobs = knobs}, profile_(std::move(profile)) {
    for (const Knob& knob : knobs) {
      auto& values = definition.domains.emplace_back(std::max<std::size_t>(knob.words.size(), 1));
      std::iota(values.begin(), values.end(), knob.least);
    }
  }

  const Profile& profile() const { return *profile_; }

  std::vector<int>& domain(std::string_view knob) {
    return definition.domains[find_knob(definition.knobs, knob)];
  }

  // `knob` is the last one that the test reads.
  void illegal(std::string_view knob, std::string reason, Test test) {
    add(Rule::Kind::illegal, knob, std::move(reason), test);
  }
  void no_effect(std::string_view knob, std::string_view why, Test test) {
    add(Rule::Kind::no_effect, knob, fmt::format("{} has no effect {}", knob, why), test);
  }
  void wasteful(std::string_view knob, std::string reason, Test test) {
    add(Rule::Kind::wasteful, knob, std::move(reason), test);
  }

  // Turns a function of a Geometry into one of a config.
  auto of_geometry(auto function) const {
    return [profile = profile_, function](const KnobValues& values) {
      return function(Geometry{*profile, decode_schedule<Schedule>(values)});
    };
  }

  SpaceDefinition definition;

 private:
  void add(Rule::Kind kind, std::string_view knob, std::string reason, Test test) {
    definition.rules.push_back(
        {kind, find_knob(definition.knobs, knob), std::move(reason),
         of_geometry([test](const Geometry& g) { return test(g.schedule, g, g.profile); })});
  }

  std::shared_ptr<const Profile> profile_;
};

// A rule's condition, which may use the schedule `s`, its geometry `g` and the stage's profile `p`.
#define WHEN(condition)                                              \
  []([[maybe_unused]] const auto& s, [[maybe_unused]] const auto& g, \
     [[maybe_unused]] const auto& p) -> bool { return condition; }

}  // namespace warpfold
