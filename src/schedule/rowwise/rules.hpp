#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "schedule/rowwise/geometry.hpp"

namespace warpfold {

using Domains = std::array<std::vector<int>, kKnobCount>;

// One reason to reject schedules.
struct Rule {
  enum class Kind {
    illegal,
    no_effect,  // `knob` changes nothing, so only the first value of its domain is kept.
    wasteful,   // Legal, but not worth a trial while there are others.
  };
  Kind kind = Kind::illegal;
  std::size_t knob = 0;  // The last of the knobs that it reads.
  std::string reason;
  std::function<bool(const Geometry&)> applies;
};

// The target's whole range for each knob.
Domains full_domains(const StageProfile& profile);

// What the schedule family and the target rule out.
std::vector<Rule> family_rules(const Target& target);

}  // namespace warpfold
