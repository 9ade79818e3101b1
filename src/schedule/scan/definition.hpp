#pragma once

#include <memory>

#include "schedule/scan/geometry.hpp"
#include "space/definition.hpp"

// The search space of a stage of scans: the knobs' values, the rules and the cost estimate.
namespace warpfold {

SpaceDefinition define_scan_space(const std::shared_ptr<const ScanProfile>& profile);

}  // namespace warpfold
