#include "tuning/processes.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "devices/identity.hpp"
#include "devices/jit_cache.hpp"
#include "kernels/generated/generated.hpp"
#include "measure/inputs.hpp"
#include "problem/text.hpp"

namespace warpfold {
namespace {

constexpr const char* kWorker = "__worker";
// Prints an operator with all its source as one file, for the nodes of a fleet.
constexpr const char* kPack = "__pack";
constexpr const char* kEmulator = "__emulator";

template <typename... Numbers>
std::vector<std::string> own_command(const char* subcommand, Numbers... numbers) {
  return {kOwnProgram, subcommand, std::to_string(numbers)...};
}

std::vector<std::string> worker_command(const DeviceInfo& device) {
  return own_command(kWorker, static_cast<int>(device.api), device.ordinal);
}

std::vector<std::string> worker_command(const Machine& machine, Runner runner) {
  if (runner == Runner::device) return worker_command(*machine.device);
  const auto [warp, threads, blocks, shared_bytes, cluster] = emulator_limits(machine.target);
  return own_command(kEmulator, warp, threads, blocks, shared_bytes, cluster);
}

// Far more than the slowest correct schedule takes.
Seconds default_timeout(const Problem& problem, Runner runner) {
  const auto elements = static_cast<double>(count_visits(problem));
  return Seconds(runner == Runner::emulator ? 120 + 1e-4 * elements : 20 + 2e-7 * elements);
}

Oracle make_oracle(const OperatorFile& file, const Problem& problem, std::uint64_t seed,
                   GivenInputs given) {
  return parse_provider(file)->oracle(problem, seed, std::move(given));
}

// Compiles the Scanner's kernels, inside the worker. For NVIDIA it uses nvptx, which needs only the
// driver.
Candidate compile_default(const DeviceInfo& device, const Operator& op, const Problem& problem) {
  const auto backends = {Backend::cpu, Backend::nvptx, Backend::rocm, Backend::opencl};
  const Backend backend = *std::ranges::find(backends, device.api, api_of);
  const KernelSpace space(make_generated(op), problem,
                          live_target(nearest_target(backend, device.arch, device.model), device));
  return build_candidate(space, space.default_config(), Runner::device);
}

}  // namespace

Processes own_processes(const Machine& machine, Runner runner, const Problem& problem,
                        const std::atomic<bool>* stop) {
  std::vector<Launcher> workers;
  for (const DeviceInfo& card : machine.cards) {
    workers.push_back(
        {worker_command(card), stop, identify(card), fmt::format("GPU {}", card.ordinal)});
  }
  return {.compiler = {own_command(kCompilerCommand), stop},
          .worker = {worker_command(machine, runner), stop},
          .jobs = default_jobs(),
          .timeout = default_timeout(problem, runner),
          .workers = std::move(workers)};
}

void serve_if_asked(std::span<const std::string> arguments) {
  const auto is = [&](std::string_view subcommand, std::size_t numbers) {
    return arguments.size() == numbers + 1 && arguments.front() == subcommand;
  };
  const auto wide = [&](std::size_t i) { return parse_integer(arguments[i], arguments.front()); };
  const auto narrow = [&](std::size_t i) { return static_cast<int>(wide(i)); };
  if (is(kCompilerCommand, 0)) serve_compiler();
  if (is(kPack, 1)) {
    fmt::print("{}", load_provider(arguments[1])->file().source);
    std::exit(std::fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  if (is(kWorker, 2)) {
    disable_jit_caches();
    serve_worker([&] { return open_device(static_cast<Api>(narrow(1)), narrow(2)); },
                 Bounds::guard_bands, make_oracle, compile_default);
  }
  if (is(kEmulator, 5)) {
    const EmulatorLimits limits{narrow(1), narrow(2), wide(3), wide(4), narrow(5)};
    serve_worker([&] { return std::make_unique<Emulator>(limits); }, Bounds::exact, make_oracle);
  }
}

EmulatorLimits emulator_limits(const Target& target) {
  if (target.backend == Backend::cpu || target.backend == Backend::opencl) {
    fail(
        "the emulator runs nvptx, cuda and rocm kernels, not {}; pass a target such as --target "
        "nvptx:sm_90, or drop --emulate",
        target.spelling());
  }
  return {target.warp, target.max_threads, target.max_blocks, target.max_shared_bytes,
          target.max_cluster};
}

}  // namespace warpfold
