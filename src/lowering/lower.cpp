#include "lowering/lower.hpp"

#include <fmt/core.h>

#include "ir/passes/passes.hpp"
#include "lowering/nested/loop_nest.hpp"
#include "lowering/rowwise/loop_nest.hpp"
#include "lowering/scan/loop_nest.hpp"
#include "lowering/tiled/loop_nest.hpp"
#include "lowering/transpose/loop_nest.hpp"

namespace warpfold {
namespace {

template <typename AnyGeometry>
lowering::StageNeeds needs_of(const AnyGeometry& geometry) {
  lowering::StageNeeds needs{geometry.profile.stage};
  if constexpr (requires { geometry.schedule.splits; }) needs.splits = geometry.schedule.splits;
  if constexpr (requires { geometry.capacity(0); }) {
    for (int d = 0; d < std::ssize(needs.stage.problem.dims); ++d)
      needs.capacities.push_back(geometry.capacity(d));
  }
  return needs;
}

}  // namespace

ir::Program lower(const ScheduleSpace& space, const Config& config) {
  std::vector<ScheduledStage> stages;
  std::vector<lowering::StageNeeds> needs;
  for (const KnobValues& values : config) {
    stages.push_back(space.decode(stages.size(), values));
    needs.push_back(std::visit([](const auto& stage) { return needs_of(stage); }, stages.back()));
  }

  ir::Program program;
  lowering::Interface interface(needs, space.target(), program);
  for (const ScheduledStage& stage : stages)
    std::visit([&](const auto& each) { lowering::add_stage(each, interface, program); }, stage);
  for (ir::Kernel& kernel : program.kernels)
    kernel = ir::run_passes(std::move(kernel), program.plan, space.target());
  const Stage& first = space.stage(0);
  program.title =
      fmt::format("{} {}: {}", first.op.signature.name, first.problem.label, space.format(config));
  return program;
}

}  // namespace warpfold
