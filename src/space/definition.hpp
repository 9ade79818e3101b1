#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "space/knob.hpp"

// How a kernel provider declares a search space: its knobs, their values, the rules that reject
// combinations, and optionally a cost estimate. Space enumerates the configs from this.
namespace warpfold {

// One reason to reject configs.
struct Rule {
  enum class Kind {
    illegal,
    no_effect,  // `knob` changes nothing, so only the first value of its domain is kept.
    wasteful,   // Legal, but left out unless the space would otherwise be empty.
  };
  Kind kind = Kind::illegal;
  // The last knob that it reads. The rule is tested as soon as that one is set.
  std::size_t knob = 0;
  std::string reason;
  std::function<bool(const KnobValues&)> applies;
};

using NamedFigures = std::vector<std::pair<std::string_view, double>>;

// The search space of one stage. A stage is a part of a kernel whose time adds to the others', so
// it can be tuned while they stay fixed.
struct SpaceDefinition {
  std::string subject;  // For messages: "softmax 4096x1024 f32 on cpu".
  std::vector<Knob> knobs;
  Domains domains;
  std::vector<Rule> rules;

  // The rest is optional.
  std::string stage;  // Its name, if the kernel has several.
  // One stage is the main one, whose knobs have bare names. The others' are written `stage.knob`.
  bool is_main = true;

  // A space that is too large to list is sampled at random. The sample also gets every combination
  // of these values.
  Domains usual;

  // `cost` estimates a config's time in any unit, and `features` gives the figures behind it, for
  // display. The default is the cheapest config or, with no `cost`, the first.
  std::function<double(const KnobValues&)> cost;
  std::function<NamedFigures(const KnobValues&)> features;

  // Marks configs to avoid as the default, unless all configs are marked.
  std::function<bool(const KnobValues&)> is_poor_default;

  // If it is legal, it is the default whatever the estimate says.
  std::optional<KnobValues> fixed_default;
  // The domains in another order. If given, the default is their first legal combination.
  Domains preferred;
};

}  // namespace warpfold
