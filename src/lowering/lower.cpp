#include "lowering/lower.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ir/passes/passes.hpp"
#include "lowering/rowwise/loop_nest.hpp"

namespace warpfold {

ir::Program lower(const ScheduleSpace& space, const Config& config) {
  std::vector<Schedule> schedules(config.size());
  std::ranges::transform(config, schedules.begin(), to_schedule);
  std::vector<Geometry> stages;
  for (const Schedule& schedule : schedules)
    stages.push_back({space.profile(stages.size()), schedule});

  ir::Program program = lowering::build_loop_nests(stages);
  for (ir::Kernel& kernel : program.kernels)
    kernel = ir::run_passes(std::move(kernel), program.plan, space.target());
  const Stage& first = space.profile(0).stage;
  program.title =
      fmt::format("{} {}: {}", first.op.signature.name, first.problem.label, space.format(config));
  return program;
}

}  // namespace warpfold
