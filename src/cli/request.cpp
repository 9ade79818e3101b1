#include "cli/request.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "problem/text.hpp"

namespace warpfold::cli {
namespace {

// A flag given twice says the same as one with a comma.
std::string joined(const std::vector<std::string>& values) {
  return fmt::to_string(fmt::join(values, ","));
}

}  // namespace

Types parse_types(const Options& options) {
  Types types;
  if (!options.dtype) return types;

  std::vector<std::string> singles;
  for (const std::string_view part : split(*options.dtype)) {
    if (part.find('=') != std::string_view::npos) {
      singles.emplace_back(part);
    } else if (std::exchange(types.all, parse_dtype(part))) {
      fail("--dtype '{}' has two types for the whole problem; write one as weight=f32",
           *options.dtype);
    }
  }
  for (const auto& [tensor, type] : parse_assignments(joined(singles), "--dtype")) {
    types.single[tensor] = parse_dtype(type);
  }
  return types;
}

ProblemRequest request_without_tensors(const Options& options) {
  ProblemRequest request;
  if (options.axis) {
    request.axes =
        trim(*options.axis) == "all" ? Extents{} : parse_extents(*options.axis, "--axis");
  }
  for (const auto& [index, size] : parse_assignments(joined(options.dims), "--dims")) {
    request.dims[index] = parse_integer(size, "--dims " + index);
  }
  for (const auto& [scalar, value] : parse_assignments(joined(options.scalars), "--set")) {
    request.scalars[scalar] = parse_number(value, "--set " + scalar);
  }
  const std::string dynamic = joined(options.dynamic);
  for (const std::string_view index : split(dynamic)) request.dynamic.emplace(index);
  return request;
}

Problem problem_from_flags(const Signature& signature, const Options& options) {
  ProblemRequest request = request_without_tensors(options);
  const Types types = parse_types(options);
  request.dtype = types.all.value_or(DType::f32);
  request.dtypes = types.single;

  const TensorDeclaration& first = signature.tensors.front();
  const DType dtype = types.single.contains(first.name) ? types.single.at(first.name)
                                                        : first.dtype.value_or(request.dtype);
  Layout layout = contiguous(dtype, parse_extents(options.shape, "--shape"));
  if (options.strides) layout.strides = parse_extents(*options.strides, "--strides");
  if (options.alignment) layout.alignment = *options.alignment;
  request.layouts[first.name] = layout;
  return warpfold::bind(signature, request);
}

Cache cache_of(const Options& options) {
  return options.cache == name(Cache::warm) ? Cache::warm : Cache::cold;
}

Runner runner_of(const Options& options) {
  return options.emulate ? Runner::emulator : Runner::device;
}

Machine machine_to_run_on(const Options& options, const Problem& problem) {
  Machine machine = options.emulate ? find_machine(options.target, options.device)
                                    : require_machine(options.target, options.device);
  if (options.emulate) emulator_limits(machine.target);
  require_room(problem, options.emulate ? list_devices(Api::cpu).front() : *machine.device);
  return machine;
}

Processes processes_for(const Options& options, const Machine& machine, const Problem& problem,
                        const std::atomic<bool>* stop) {
  Processes processes = own_processes(machine, runner_of(options), problem, stop);
  if (options.jobs) processes.jobs = *options.jobs;
  if (options.timeout) processes.timeout = Seconds(*options.timeout);
  return processes;
}

}  // namespace warpfold::cli
