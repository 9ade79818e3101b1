#pragma once

#include "ir/ir.hpp"
#include "schedule/schedule_space.hpp"

namespace warpfold {

// Logged times hold only for the code that was timed, so any change in generated code raises this.
inline constexpr int kGeneratorVersion = 3;

// The schedule must be one that the space does not refuse. A launch whose count of blocks
// evaluates to 0 is skipped by whoever runs the plan.
ir::Program lower(const OperatorSpace& space, const Config& config);

// For an operator of one stage.
ir::Program lower(const Stage& stage, const Schedule& schedule, const Target& target);

// Takes a kernel as it was built to the form that back ends accept.
ir::Kernel run_passes(ir::Kernel kernel, const Plan& plan, const Target& target);

}  // namespace warpfold
