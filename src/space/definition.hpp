#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "space/knob.hpp"

namespace warpfold {

// One reason to reject configs.
struct Rule {
  enum class Kind {
    illegal,
    no_effect,  // `knob` changes nothing, so only the first value of its domain is kept.
    wasteful,   // Legal, but not worth a trial while there are others.
  };
  Kind kind = Kind::illegal;
  std::size_t knob = 0;  // The last of the knobs that it reads.
  std::string reason;
  std::function<bool(const KnobValues&)> applies;
};

using NamedFigures = std::vector<std::pair<std::string_view, double>>;

// All that a kernel provider says about the knobs of one stage. A stage is a part of a kernel whose
// time adds to the others', so that it can be tuned while they stay as they are.
struct SpaceDefinition {
  std::string subject;  // For messages: "softmax 4096x1024 f32 on cpu".
  std::vector<Knob> knobs;
  Domains domains;
  std::vector<Rule> rules;

  // The rest is optional.
  std::string stage;    // Its name, if the kernel has several.
  bool is_main = true;  // The knobs of the other stages have their stage's name as a prefix.

  // Configs made of these values join the sample of a space that is too large to list.
  Domains usual;

  // An estimate of a config's time in any unit, and the figures behind it. The default is the
  // cheapest config, or with no estimate the first.
  std::function<double(const KnobValues&)> cost;
  std::function<NamedFigures(const KnobValues&)> features;

  // Such a config is the default only if all others are too.
  std::function<bool(const KnobValues&)> is_poor_default;

  // If it is legal, it is the default whatever the estimate says.
  std::optional<KnobValues> fixed_default;
};

}  // namespace warpfold
