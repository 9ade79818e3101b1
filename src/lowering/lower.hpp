#pragma once

#include "ir/ir.hpp"
#include "schedule/schedule_space.hpp"

// The entry point of lowering, which turns a config of a schedule space into a launch plan and
// kernel IR that is ready for a back end.
namespace warpfold {

// The config must be legal in the space. Whoever runs the plan must skip a launch of 0 blocks.
ir::Program lower(const ScheduleSpace& space, const Config& config);

}  // namespace warpfold
