#pragma once

#include <memory>
#include <vector>

#include "schedule/rowwise/geometry.hpp"
#include "space/definition.hpp"

// The values that each row-wise knob may take, and the rules that reject combinations of them.
namespace warpfold {

// The values that the target offers for each knob, before an operator's [space] replaces any.
Domains full_domains(const StageProfile& profile);

// The rules that all row-wise schedules obey, and those of the target. They keep the profile alive.
std::vector<Rule> family_rules(const std::shared_ptr<const StageProfile>& profile);

}  // namespace warpfold
