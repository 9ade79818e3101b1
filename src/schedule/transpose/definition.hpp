#pragma once

#include <memory>

#include "schedule/transpose/geometry.hpp"
#include "space/definition.hpp"

// The search space of a tiled transpose: the knobs' values, the rules and the cost estimate.
namespace warpfold {

SpaceDefinition define_transpose_space(const std::shared_ptr<const TransposeProfile>& profile);

}  // namespace warpfold
