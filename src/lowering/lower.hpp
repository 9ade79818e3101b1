#pragma once

#include "ir/ir.hpp"
#include "schedule/schedule_space.hpp"

namespace warpfold {

// The config must be one that the space does not refuse. A launch whose count of blocks evaluates
// to 0 is skipped by whoever runs the plan.
ir::Program lower(const ScheduleSpace& space, const Config& config);

}  // namespace warpfold
