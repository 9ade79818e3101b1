#include "api/boundary.hpp"
#include "api/outputs.hpp"
#include "api/setup.hpp"
#include "api/work.hpp"
#include "base/error.hpp"
#include "base/output.hpp"
#include "deploy/lookup.hpp"
#include "formats/npy.hpp"

namespace warpfold::tuning {
namespace {

void check_destinations(const Files& outputs, const Problem& asked, const Setup& setup) {
  if (outputs.empty()) fail("--out is required, to say where a result goes");
  OutputGuard guard;
  guard.protect_log(setup.db);
  guard.protect(asked);
  for (const auto& [tensor, file] : outputs) guard.admit("--out", file);
}

std::unique_ptr<Device> open_runner(const Machine& machine, Runner runner) {
  if (runner == Runner::emulator)
    return std::make_unique<Emulator>(emulator_limits(machine.target));
  return open_device(machine.device->api, machine.device->ordinal);
}

}  // namespace

Ran run(const Problem& asked, const RunOptions& options, const Setup& setup) try {
  Provider loaded = provider_of(asked);
  const Files outputs = place_files(loaded->signature(), options.outputs, true);
  check_destinations(outputs, asked, setup);
  auto [op, problem, given] = read_work(std::move(loaded), asked, setup.on_note, Missing::left_out);
  const Runner runner = options.emulate ? Runner::emulator : Runner::device;
  const Machine machine = machine_to_run_on(setup, runner, op, problem);
  const KernelSpace space(op, problem, machine.target);

  std::optional<Answer> answer;
  if (!options.config) answer = warpfold::lookup(setup.db, space, given, machine, cache_of(setup));
  const auto config = answer ? answer->config : space.complete(*options.config);
  const Candidate candidate = build_candidate(space, config, runner);

  std::vector<Tensor> tensors(problem.tensors.size());
  for (auto& [t, tensor] : given) tensors[t] = std::move(tensor);
  const std::unique_ptr<Device> device = open_runner(machine, runner);
  tensors = run_plan(*device, candidate.plan, *device->load(candidate.binary), problem,
                     std::move(tensors), options.emulate ? Bounds::exact : Bounds::guard_bands);
  OutputFiles files;
  for (const auto& [tensor, file] : outputs) files.add(file, format_npy(tensors[tensor]));
  files.commit();
  return {public_config(space, config),
          answer ? std::optional(static_cast<Match>(answer->match)) : std::nullopt};
} catch (...) {
  rethrow_as_public();
}

}  // namespace warpfold::tuning
