#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.hpp"
#include "cli/output.hpp"
#include "cli/request.hpp"
#include "problem/npy.hpp"
#include "search/lookup.hpp"

namespace warpfold::cli {
namespace {

// A path for each tensor that is named, by the tensor's place in the signature.
using Files = std::map<std::size_t, std::string>;

// A path may hold commas and equals signs, so this is not parse_assignments.
Files parse_files(const Signature& signature, const std::vector<std::string>& given, bool outputs) {
  const std::string_view flag = outputs ? "--out" : "--in";
  std::map<std::string, std::size_t> known;
  std::vector<std::string> names;
  for (std::size_t t = 0; t < signature.tensors.size(); ++t) {
    if (signature.tensors[t].output != outputs) continue;
    known[names.emplace_back(signature.tensors[t].name)] = t;
  }
  Files files;
  for (const std::string& text : given) {
    const std::size_t equals = text.find('=');
    if (equals == std::string::npos || equals + 1 == text.size()) {
      fail("{} '{}' should be name=file, such as {}={}.npy", flag, text, names[0], names[0]);
    }
    const std::string name = text.substr(0, equals);
    if (!known.contains(name)) {
      fail("{}: unknown {} '{}'; {} has {}", flag, outputs ? "output" : "input", name,
           signature.name, fmt::join(names, ", "));
    }
    if (!files.emplace(known[name], text.substr(equals + 1)).second) {
      fail("{}: '{}' is given twice", flag, name);
    }
  }
  return files;
}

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

// NumPy has no bf16, so --dtype converts floats to floats. Other conversions would lose data.
Tensor read_input(const TensorDeclaration& declared, const std::string& file, const Types& types) {
  Tensor tensor = read_npy(file);
  const DType own = tensor.layout.dtype;
  const bool named = types.single.contains(declared.name);
  const DType wanted = named            ? types.single.at(declared.name)
                       : declared.dtype ? own
                                        : types.all.value_or(own);
  if (wanted == own) return tensor;
  if (!is_float(own) || !is_float(wanted)) {
    fail("{} holds {}, and --dtype asks for {}; it converts only among floating-point types", file,
         name(own), name(wanted));
  }
  return convert(tensor, wanted);
}

struct Work {
  Problem problem;
  std::vector<Tensor> tensors;
};

Work read_work(const Signature& signature, const Files& inputs, const Options& options) {
  const Types types = parse_types(options);
  ProblemRequest request = request_without_tensors(options);
  request.dtypes = types.single;
  std::optional<DType> dtype = types.all;
  std::vector<Tensor> tensors(signature.tensors.size());
  for (std::size_t t = 0; t < tensors.size(); ++t) {
    const TensorDeclaration& declared = signature.tensors[t];
    if (declared.output) continue;
    if (inputs.contains(t)) {
      tensors[t] = read_input(declared, inputs.at(t), types);
      request.layouts[declared.name] = tensors[t].layout;
      if (!dtype && !declared.dtype) dtype = tensors[t].layout.dtype;
    } else if (declared.fallback) {
      request.omitted.insert(declared.name);
    } else {
      fail("{0} needs the input '{1}'; pass --in {1}=FILE", signature.name, declared.name);
    }
  }
  request.dtype = dtype.value_or(DType::f32);
  return {warpfold::bind(signature, request), std::move(tensors)};
}

std::unique_ptr<Device> open_runner(const Machine& machine, Runner runner) {
  if (runner == Runner::emulator)
    return std::make_unique<Emulator>(emulator_limits(machine.target));
  return open_device(machine.device->api, machine.device->ordinal);
}

}  // namespace

int run_command(const Options& options) {
  const Operator op = load_operator(options.op);
  const Files inputs = parse_files(op.signature, options.inputs, false);
  const Files outputs = parse_files(op.signature, options.outputs, true);
  check_destinations(outputs);
  auto [problem, tensors] = read_work(op.signature, inputs, options);
  const Machine machine = machine_to_run_on(options, problem);
  const Space space(op, problem, machine.target);

  std::optional<Answer> answer;
  if (!options.config) answer = lookup(options.db, space, machine, cache_of(options));
  const Schedule schedule = answer ? answer->schedule : space.complete(*options.config);
  const Runner runner = runner_of(options);
  const Candidate candidate = build_candidate(space.stage(), schedule, machine.target, runner);

  const std::unique_ptr<Device> device = open_runner(machine, runner);
  tensors = run_plan(*device, candidate.plan, *device->load(candidate.binary), problem,
                     std::move(tensors), options.emulate ? Bounds::exact : Bounds::guard_bands);
  for (const auto& [tensor, file] : outputs) write_npy(file, tensors[tensor]);
  if (options.json) {
    print_json({{"config", config_json(schedule)},
                {"match", answer ? OrderedJson(name(answer->match)) : OrderedJson()}});
  }
  return kDone;
}

}  // namespace warpfold::cli
