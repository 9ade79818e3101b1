#pragma once

#include <memory>

#include "schedule/rowwise/geometry.hpp"
#include "space/definition.hpp"

// Assembles the search space of the row-wise schedules from their knobs, rules and cost estimate.
namespace warpfold {

// The row-wise schedules of one stage on one target, within the operator's [space] table. Throws
// InputError if that table is bad.
SpaceDefinition define_rowwise_space(const std::shared_ptr<const StageProfile>& profile);

}  // namespace warpfold
