#include <filesystem>
#include <set>

#include "base/error.hpp"
#include "cli/output.hpp"
#include "cli/request.hpp"
#include "cli/work.hpp"
#include "problem/npy.hpp"
#include "search/lookup.hpp"

namespace warpfold::cli {
namespace {

void check_destinations(const Files& outputs) {
  std::set<std::filesystem::path> seen;
  for (const auto& [tensor, file] : outputs) {
    const std::filesystem::path path = std::filesystem::absolute(file).lexically_normal();
    if (std::error_code error; !std::filesystem::is_directory(path.parent_path(), error)) {
      fail("cannot write {}: there is no folder {}", file, path.parent_path().string());
    }
    if (!seen.insert(path).second) fail("--out: two outputs would be written to {}", file);
  }
}

std::unique_ptr<Device> open_runner(const Machine& machine, Runner runner) {
  if (runner == Runner::emulator)
    return std::make_unique<Emulator>(emulator_limits(machine.target));
  return open_device(machine.device->api, machine.device->ordinal);
}

}  // namespace

int run_command(const Options& options) {
  Operator loaded = load_operator(options.op);
  const Files outputs = parse_files(loaded.signature, options.outputs, true);
  check_destinations(outputs);
  auto [op, problem, given] = read_work(std::move(loaded), options, Missing::left_out);
  const Machine machine = machine_to_run_on(options, problem);
  const OperatorSpace space(op, problem, machine.target);

  std::optional<Answer> answer;
  if (!options.config) answer = lookup(options.db, space, given, machine, cache_of(options));
  const Config config = answer ? answer->config : space.complete(*options.config);
  const Runner runner = runner_of(options);
  const Candidate candidate = build_candidate(space, config, runner);

  std::vector<Tensor> tensors(problem.tensors.size());
  for (auto& [t, tensor] : given) tensors[t] = std::move(tensor);
  const std::unique_ptr<Device> device = open_runner(machine, runner);
  tensors = run_plan(*device, candidate.plan, *device->load(candidate.binary), problem,
                     std::move(tensors), options.emulate ? Bounds::exact : Bounds::guard_bands);
  for (const auto& [tensor, file] : outputs) write_npy(file, tensors[tensor]);
  if (options.json) {
    print_json({{"config", config_json(space, config)},
                {"match", answer ? OrderedJson(name(answer->match)) : OrderedJson()}});
  }
  return kDone;
}

}  // namespace warpfold::cli
