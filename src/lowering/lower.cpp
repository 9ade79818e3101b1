#include "lowering/lower.hpp"

#include <fmt/core.h>

#include <array>

#include "lowering/rowwise/loop_nest.hpp"
#include "ir/passes/passes.hpp"

namespace warpfold {
namespace {

struct Pass {
  std::string_view name;
  ir::Kernel (*run)(ir::Kernel, const Target&);
};

constexpr std::array<Pass, 6> kPasses = {{{"remove_dead_code", ir::remove_dead_code},
                                          {"expand_math", ir::expand_math},
                                          {"expand_casts", ir::expand_casts},
                                          {"scalarize", ir::scalarize},
                                          {"split_accesses", ir::split_accesses},
                                          {"remove_dead_code", ir::remove_dead_code}}};

ir::Program lower_stages(const std::vector<Geometry>& stages, std::string_view config) {
  const StageProfile& first = stages.front().profile;
  ir::Program program = lowering::build_loop_nests(stages);
  for (ir::Kernel& kernel : program.kernels)
    kernel = run_passes(std::move(kernel), program.plan, first.target);
  program.title =
      fmt::format("{} {}: {}", first.stage.op.signature.name, first.stage.problem.label, config);
  return program;
}

}  // namespace

ir::Kernel run_passes(ir::Kernel kernel, const Plan& plan, const Target& target) {
  ir::verify(kernel, plan, "building");
  for (const Pass& pass : kPasses) {
    kernel = pass.run(std::move(kernel), target);
    ir::verify(kernel, plan, pass.name);
  }
  return kernel;
}

ir::Program lower(const OperatorSpace& space, const Config& config) {
  std::vector<Geometry> stages;
  for (const Space& stage : space.stages())
    stages.push_back({stage.profile(), config[stages.size()]});
  return lower_stages(stages, space.format(config));
}

ir::Program lower(const Stage& stage, const Schedule& schedule, const Target& target) {
  const StageProfile profile(stage, target);
  return lower_stages({{profile, schedule}}, format_config(schedule));
}

}  // namespace warpfold
