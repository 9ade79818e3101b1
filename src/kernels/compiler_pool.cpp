#include "kernels/compiler_pool.hpp"

#include <algorithm>
#include <tuple>

#include "backends/backend.hpp"
#include "base/numbers.hpp"
#include "lowering/lower.hpp"
#include "base/rpc.hpp"

namespace warpfold {
namespace {

// The binding stops compiling when Target gains a field, so none can be left behind.
auto fields_of(Target& target) {
  auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x] = target;
  return std::tie(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x);
}

Json write_target(Target target) { return fields_of(target); }

Target read_target(const Json& json) {
  Target target;
  std::size_t next = 0;
  std::apply([&](auto&... field) { (json[next++].get_to(field), ...); }, fields_of(target));
  return target;
}

Binary compile_for(Runner runner, const ir::Program& program, const Target& target) {
  return runner == Runner::emulator ? compile_for_emulator(program, target)
                                    : compile(program, target);
}

Json setup_for(const OperatorSpace& space, Runner runner) {
  return {{"source", space.op().source},
          {"file", space.op().file},
          {"problem", space.problem()},
          {"target", write_target(space.target())},
          {"runner", runner}};
}

}  // namespace

Candidate build_candidate(const OperatorSpace& space, const Config& config, Runner runner) {
  const ir::Program program = lower(space, config);
  return {program.plan, compile_for(runner, program, space.target())};
}

std::string fingerprint_code(const ir::Program& program) {
  // Operators that differ only in their names share trials, and so must agree on the code.
  ir::Program nameless = program;
  for (std::size_t p = 0; p < nameless.parameters.size(); ++p)
    nameless.parameters[p].name = fmt::format("p{}", p);
  for (ir::Kernel& kernel : nameless.kernels) std::ranges::fill(kernel.hints, "");
  return fingerprint(ir::print(nameless) + Json(program.plan).dump());
}

CompilerPool::CompilerPool(const Launcher& launcher, const OperatorSpace& space, Runner runner, int jobs,
                     Seconds timeout)
    : space_(space),
      pool_(jobs,
            [launcher, setup = setup_for(space, runner)] {
              return std::make_unique<RpcClient>("the compiler", launcher, setup);
            }),
      timeout_(timeout) {}

CompilerPool::~CompilerPool() = default;

Compiled CompilerPool::compile(const Config& config) {
  return pool_.with_one([&](RpcClient& client) {
    client.start();
    Compiled result;
    const auto start = std::chrono::steady_clock::now();
    try {
      const Json reply =
          retry_if_died([&] { return client.call(space_.format(config), timeout_); });
      result.code = reply["code"];
      if (reply.contains("refused")) {
        result.failure = {Status::compile, reply["refused"]};
      } else {
        result.candidate = {reply["plan"], reply["binary"]};
      }
    } catch (const ProcessFailure& failure) {
      result.failure = {failure.timed_out() ? Status::timeout : Status::compile, failure.what()};
    }
    result.milliseconds = 1e3 * Seconds(std::chrono::steady_clock::now() - start).count();
    return result;
  });
}

void serve_compiler() {
  std::optional<OperatorSpace> space;
  Runner runner{};
  const auto set_up = [&](const Json& setup) {
    space.emplace(
        parse_operator(setup["source"].get<std::string>(), setup["file"].get<std::string>()),
        setup["problem"].get<Problem>(), read_target(setup["target"]));
    runner = setup["runner"];
    return Json();
  };
  serve(set_up, [&](const Json& config) {
    const ir::Program program = lower(*space, space->parse(config.get<std::string>()));
    Json reply = {{"plan", program.plan}};
    reply["code"] = fingerprint_code(program);
    try {
      reply["binary"] = compile_for(runner, program, space->target());
    } catch (const CompileError& error) {
      reply["refused"] = error.what();
    }
    return reply;
  });
}

}  // namespace warpfold
