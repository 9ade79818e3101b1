#pragma once

#include <memory>

#include "schedule/tiled/geometry.hpp"
#include "space/definition.hpp"

// The search space of a tiled reduction: the knobs' values, the rules and the cost estimate.
namespace warpfold {

SpaceDefinition define_tiled_space(const std::shared_ptr<const TiledProfile>& profile);

}  // namespace warpfold
