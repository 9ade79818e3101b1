#pragma once

#include <memory>

#include "schedule/nested/geometry.hpp"
#include "space/definition.hpp"

// The search space of the nested family: the knobs' values, the rules and the cost estimate.
namespace warpfold {

SpaceDefinition define_nested_space(const std::shared_ptr<const NestedProfile>& profile);

}  // namespace warpfold
