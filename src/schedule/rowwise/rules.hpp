#pragma once

#include "schedule/family.hpp"
#include "schedule/rowwise/geometry.hpp"

// The values that each row-wise knob may take, and the rules that reject combinations of them.
namespace warpfold {

// The values that the target offers for each knob, before an operator's [space] replaces any.
void set_rowwise_domains(SpaceBuilder<Geometry>& list);

// The rules that all row-wise schedules obey, and those of the target.
void add_rowwise_rules(SpaceBuilder<Geometry>& list);

}  // namespace warpfold
