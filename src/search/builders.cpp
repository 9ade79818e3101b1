#include "search/builders.hpp"

#include "backends/backend.hpp"
#include "toolkits/ptxas.hpp"
#include "backends/source/source.hpp"
#include "base/error.hpp"
#include "lowering/lower.hpp"
#include "base/rpc.hpp"
#include "operator/reducer_laws.hpp"
#include "kernels/compiler_pool.hpp"
#include "space/configs.hpp"
#include "kernels/recipe.hpp"

namespace warpfold {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Recipe, source, problem, target)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Built, failure, config, code, plan, binaries)

namespace {

constexpr Seconds kTimeout{120};

// A cubin loads at once, and PTX also on GPUs and drivers that the cubin does not suit.
std::vector<Binary> compile_portably(const ir::Program& program, const Target& target) {
  if (target.backend != Backend::nvptx && target.backend != Backend::cuda) {
    return {compile(program, target)};
  }
  // NVRTC stamps its PTX with its own version, which every older driver refuses. LLVM's has the
  // least version that the kernel needs, and the same parameters.
  Target through_llvm = target;
  through_llvm.backend = Backend::nvptx;
  const Binary ptx{BinaryFormat::ptx, emit(program, through_llvm, Form::assembly)};
  if (target.backend == Backend::cuda) {
    return {nvrtc_cubin(render_source(program, target), target), ptx};
  }
  if (const std::optional<Binary> cubin = assemble_ptx(ptx.bytes, target.arch))
    return {*cubin, ptx};
  return {ptx};
}

Built build_here(const Recipe& recipe, const std::string& logged) {
  const Target target = read_target(recipe);
  Built built;
  ir::Program program;
  try {
    const Operator op = parse_operator(recipe.source, "the operator");
    const OperatorSpace space(op, read_problem(recipe, op.signature), target);
    check_reducer_laws(op, space.problem());
    const Config config = logged.empty() ? space.default_config() : parse_logged(space, logged);
    if (const auto refusal = space.refusal(config)) return {*refusal};
    built.config = space.format(config);
    program = lower(space, config);
  } catch (const InputError& error) {
    return {error.what()};
  } catch (const NoResult& error) {
    return {error.what()};
  }
  built.code = fingerprint_code(program);
  built.plan = program.plan;
  built.binaries = compile_portably(program, target);
  return built;
}

}  // namespace

Builders::Builders(const Launcher& launcher, int jobs)
    : pool_(jobs,
            [launcher] { return std::make_unique<RpcClient>("the compiler", launcher, Json()); }) {}

Builders::~Builders() = default;

Built Builders::build(const Recipe& recipe, const std::string& config) {
  return pool_.with_one([&](RpcClient& client) {
    try {
      const Json request = {{"recipe", recipe}, {"config", config}};
      return retry_if_died([&] { return client.call(request, kTimeout); }).get<Built>();
    } catch (const ProcessFailure& failure) {
      return Built{failure.what()};
    }
  });
}

void serve_builder() {
  serve([](const Json&) { return Json(); },
        [](const Json& request) { return Json(build_here(request["recipe"], request["config"])); });
}

}  // namespace warpfold
