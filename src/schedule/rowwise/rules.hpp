#pragma once

#include <memory>
#include <vector>

#include "schedule/rowwise/geometry.hpp"
#include "space/definition.hpp"

namespace warpfold {

// The target's whole range for each knob.
Domains full_domains(const StageProfile& profile);

// What the row-wise family and the target rule out. The rules keep the profile alive.
std::vector<Rule> family_rules(const std::shared_ptr<const StageProfile>& profile);

}  // namespace warpfold
