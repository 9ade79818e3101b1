#pragma once

#include <memory>
#include <string>
#include <vector>

#include "space/definition.hpp"

// Joins several spaces into one, whose first knob chooses among them.
namespace warpfold {

struct Alternative {
  std::string name;
  SpaceDefinition definition;  // Its costs must be in the same unit as the others'.
};

// Knobs of the same name become one knob. Those that two alternatives share must be in the same
// order in both. Copies share their state.
class Alternatives {
 public:
  Alternatives(const std::string& knob, std::vector<Alternative> alternatives);

  SpaceDefinition definition() const;

  // The chosen alternative's own knobs, from a config of the joined space.
  KnobValues own_values(const KnobValues& config) const;

 private:
  struct State;

  void add_rules(int chosen, SpaceDefinition& joined) const;

  std::shared_ptr<const State> state_;
};

}  // namespace warpfold
