#include "report/recipes.hpp"

#include "backends/backend.hpp"
#include "base/error.hpp"
#include "lowering/lower.hpp"
#include "kernels/compiler_pool.hpp"
#include "space/configs.hpp"
#include "kernels/recipe.hpp"

namespace warpfold::reports {
namespace {

std::pair<Form, const char*> form_of(Backend backend) {
  switch (backend) {
    case Backend::cuda: return {Form::source, "CUDA C"};
    case Backend::opencl: return {Form::source, "OpenCL C"};
    case Backend::nvptx: return {Form::assembly, "PTX"};
    default: return {Form::assembly, "assembly"};
  }
}

}  // namespace

std::optional<Outline> outline_of(const Recipe& recipe) try {
  const Operator op = parse_operator(recipe.source, "its logged operator");
  Outline outline{op.signature};
  for (const Stage& stage : make_stages(op, read_problem(recipe, op.signature))) {
    outline.stages.push_back({stage.rows.over != 0, stage.separate.size(), stage.online.size()});
  }
  return outline;
} catch (const InputError&) {
  return std::nullopt;
}

Code code_of(const Recipe& recipe, const Trial& trial) try {
  const Operator op = parse_operator(recipe.source, "its logged operator");
  const Target target = read_target(recipe);
  const OperatorSpace space(op, read_problem(recipe, op.signature), target);
  const Config config = parse_logged(space, trial.config);
  if (const auto refusal = space.refusal(config)) return {.failure = *refusal};
  const ir::Program program = lower(space, config);
  const auto [form, language] = form_of(target.backend);
  return {language, emit(program, target, form), fingerprint_code(program) == trial.code};
} catch (const std::exception& error) {
  return {.failure = error.what()};
}

}  // namespace warpfold::reports
