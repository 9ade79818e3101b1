#include "lowering/lower.hpp"

#include <fmt/core.h>

#include <array>

#include "lowering/nest.hpp"
#include "lowering/passes.hpp"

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

}  // namespace

ir::Kernel run_passes(ir::Kernel kernel, const Plan& plan, const Target& target) {
  ir::verify(kernel, plan, "building");
  for (const Pass& pass : kPasses) {
    kernel = pass.run(std::move(kernel), target);
    ir::verify(kernel, plan, pass.name);
  }
  return kernel;
}

ir::Program lower(const Stage& stage, const Schedule& schedule, const Target& target) {
  const Demands demands(stage, target);
  ir::Program program = lowering::build_loop_nests({demands, schedule});
  for (ir::Kernel& kernel : program.kernels)
    kernel = run_passes(std::move(kernel), program.plan, target);
  program.title = fmt::format("{} {}: {}", stage.op.signature.name, stage.problem.label,
                              format_config(schedule));
  return program;
}

}  // namespace warpfold
