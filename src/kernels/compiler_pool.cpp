#include "kernels/compiler_pool.hpp"

#include "kernels/messages.hpp"
#include "kernels/recipe.hpp"

namespace warpfold {

CompilerPool::CompilerPool(const Launcher& launcher, int jobs, Seconds timeout)
    : pool_(jobs,
            [launcher] { return std::make_unique<RpcClient>("the compiler", launcher, Json()); }),
      timeout_(timeout) {}

CompilerPool::~CompilerPool() = default;

Compiled CompilerPool::compile(const KernelSpace& space, const Config& config, Runner runner) {
  const Json request = {
      {"recipe", make_recipe(space)}, {"config", space.format(config)}, {"runner", runner}};
  return pool_.with_one([&](RpcClient& client) {
    client.start();
    Compiled result;
    const auto start = std::chrono::steady_clock::now();
    try {
      result = retry_if_died([&] { return client.call(request, timeout_); });
    } catch (const ProcessFailure& failure) {
      result.failure = {failure.timed_out() ? Status::timeout : Status::compile, failure.what()};
    }
    result.milliseconds = 1e3 * Seconds(std::chrono::steady_clock::now() - start).count();
    return result;
  });
}

std::function<Candidate()> CompilerPool::reference(const KernelSpace& space, Runner runner) {
  const UserKernel* kernel = space.provider().user_kernel();
  if (kernel == nullptr || !kernel->needs_default) return {};
  return [this, &space, runner] {
    Compiled compiled = compile(space, space.default_config(), runner);
    if (!compiled.candidate) throw CompileError(compiled.failure.message);
    return std::move(*compiled.candidate);
  };
}

void serve_compiler() {
  serve([](const Json&) { return Json(); },
        [](const Json& request) -> Json {
          const KernelSpace space = load_recipe(request["recipe"]);
          const Config config = space.parse(request["config"].get<std::string>());
          return space.provider().build(space, config, request["runner"]);
        });
}

}  // namespace warpfold
