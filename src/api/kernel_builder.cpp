#include "api/kernel_builder.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "base/threads.hpp"
#include "deploy/fallbacks.hpp"
#include "deploy/lookup.hpp"
#include "kernels/compiler_pool.hpp"
#include "problem/distance.hpp"
#include "problem/json.hpp"
#include "runtime/contents.hpp"
#include "runtime/encoding.hpp"
#include "space/configs.hpp"

namespace warpfold {
namespace {

struct BuiltKernel {
  BundleContents::Operator op;
  BundleContents::Kernel kernel;
  BundleContents::Entry entry;
  std::string error;
};

// The machine of each problem. Finding one loads a driver, so each is found once.
std::vector<Machine> requested_machines(const Json& problems) {
  std::map<std::pair<std::string, std::string>, Machine> known;
  std::vector<Machine> machines;
  for (const Json& asked : problems) {
    const std::pair<std::string, std::string> key = asked.at("device");
    if (!known.contains(key)) known.emplace(key, find_machine(key.first, key.second));
    machines.push_back(known.at(key));
  }
  return machines;
}

std::size_t add_device(BundleContents& contents, const Machine& machine) {
  const std::string& model = machine.name.empty() ? machine.target.model : machine.name;
  const auto position = static_cast<std::size_t>(
      std::ranges::find(contents.devices, model, &BundleContents::Device::model) -
      contents.devices.begin());
  if (position == contents.devices.size())
    contents.devices.push_back({api_of(machine.target.backend), model, machine.target.arch});
  return position;
}

// Each kernel is an operator of its own in the bundle, so `name` replaces the file's.
KernelSpace requested_space(const Json& asked, const Target& target) {
  const Provider op = parse_provider({asked.at("source"), asked.at("name")});
  ProblemRequest request{.layouts = asked.at("layouts"),
                         .dtype = asked.at("dtype"),
                         .axes = asked.at("axes").get<std::optional<Extents>>(),
                         .dims = asked.at("dims"),
                         .dynamic = asked.at("dynamic")};
  for (const TensorDeclaration& tensor : op->signature().tensors) {
    if (!request.layouts.contains(tensor.name)) request.omitted.insert(tensor.name);
  }
  Problem problem = warpfold::bind(op->signature(), request);
  if (asked.at("any_layout")) {
    problem = with_any_address(std::move(problem));
    problem.any_layout = true;
  }
  op->validate(problem);
  return {op, std::move(problem), target};
}

BuiltKernel build_requested(const Json& asked, const Target& target, CompilerPool& compilers) try {
  const KernelSpace space = requested_space(asked, target);
  const Json& named = asked.at("config");
  const Config config =
      named.is_null() ? space.default_config() : parse_logged(space, named.get<std::string>());
  Compiled compiled = compilers.compile(space, config, Runner::bundle);
  if (!compiled.candidate) return {.error = compiled.failure.message};

  BuiltKernel built{
      .op = {space.signature(), space.provider().meaning(), space.provider().index_uses()},
      .kernel = {.config = space.format(config),
                 .plan = compiled.candidate->plan,
                 .binaries = std::move(compiled.alternatives)},
      .entry = {.fallback = named.is_null(),
                .sizes = index_sizes(space.signature(), space.problem()),
                .label = space.problem().label}};
  built.op.signature.name = asked.at("name");
  built.kernel.binaries.insert(built.kernel.binaries.begin(), compiled.candidate->binary);
  return built;
} catch (const std::exception& error) {
  return {.error = error.what()};
}

Json build_all_requested(const Json& problems) {
  const std::vector<Machine> machines = requested_machines(problems);
  std::vector<BuiltKernel> built(problems.size());
  const int jobs = std::clamp(static_cast<int>(built.size()), 1, default_jobs());
  CompilerPool compilers({{kOwnProgram, kCompilerCommand}}, jobs);
  with_threads(jobs, [&] {
    tbb::parallel_for(std::size_t{0}, built.size(), [&](std::size_t i) {
      built[i] = build_requested(problems[i], machines[i].target, compilers);
    });
  });

  std::map<std::string, BundleContents> bundles;
  Json errors = Json::array();
  for (std::size_t i = 0; i < built.size(); ++i) {
    auto& [op, kernel, entry, error] = built[i];
    errors.push_back(kernel.binaries.empty() ? Json(error) : Json());
    if (kernel.binaries.empty()) continue;
    BundleContents& contents = bundles[problems[i].at("bundle")];
    contents.generator = kGeneratorVersion;
    kernel.device = add_device(contents, machines[i]);
    kernel.op = entry.kernel = contents.kernels.size();
    contents.operators.push_back(std::move(op));
    contents.kernels.push_back(std::move(kernel));
    contents.entries.push_back(std::move(entry));
  }
  for (const auto& [path, contents] : bundles) write_bundle(path, contents);
  return errors;
}

Json look_up_requested(const Json& problems, const std::string& log) {
  const std::vector<Machine> machines = requested_machines(problems);
  Json configs = Json::array();
  for (const Json& asked : problems) {
    const Machine& machine = machines[configs.size()];
    std::optional<KernelSpace> space;
    try {
      space.emplace(requested_space(asked, machine.target));
    } catch (const std::exception&) {
      configs.push_back(nullptr);  // Building it gives the error.
      continue;
    }
    const Answer answer = warpfold::lookup(log, *space, {}, machine, Cache::cold);
    configs.push_back(answer.match == Match::by_default ? Json()
                                                        : Json(space->format(answer.config)));
  }
  return configs;
}

Json answer_kernel_request(const Json& request) {
  if (request.at("action") == "signature") {
    const Provider op = request.contains("source")
                            ? parse_provider({request.at("source"), "the operator's text"})
                            : load_provider(request.at("op"));
    return {{"source", op->file().source}, {"signature", Json::parse(encode(op->signature()))}};
  }
  if (request.at("action") == "lookup")
    return look_up_requested(request.at("problems"), request.at("db"));
  return build_all_requested(request.at("problems"));
}

}  // namespace

void serve_kernel_builder() {
  const Json reply = answer_kernel_request(Json::parse(stdin));
  fmt::print("{}\n", reply.dump(-1, ' ', false, Json::error_handler_t::replace));
  std::exit(0);
}

}  // namespace warpfold
