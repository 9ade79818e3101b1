#pragma once

#include <memory>

#include "schedule/rowwise/geometry.hpp"
#include "space/definition.hpp"

// Assembles the search space of the row-wise schedules from their knobs, rules and cost estimate.
namespace warpfold {

SpaceDefinition define_rowwise_space(const std::shared_ptr<const StageProfile>& profile);

}  // namespace warpfold
