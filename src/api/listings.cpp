// Lists the operators, devices and strategies.

#include <fmt/format.h>

#include <warpfold/warpfold.hpp>

#include "operator/operator.hpp"
#include "problem/text.hpp"
#include "search/strategy.hpp"
#include "target/machine.hpp"

namespace warpfold::tuning {
namespace {

// Small and odd, so that no vector or block divides them.
std::int64_t example_size(const Signature& signature, int index) {
  return signature.axis == index || contains(signature.reduced, index) ? 37 : 10;
}

// The flags of a small problem.
std::vector<std::string> example_of(const Operator& op) {
  if (!op.example.empty()) {
    const std::vector<std::string_view> words = split(op.example, " ");
    return {words.begin(), words.end()};
  }
  const Signature& signature = op.signature;
  const TensorDeclaration& first = signature.tensors.front();
  Extents shape;
  for (const int index : first.indices) shape.push_back(example_size(signature, index));
  std::vector<std::string> flags = {"--shape", format_shape(shape)};
  std::vector<std::string> dims;
  for (int index = 0; index < std::ssize(signature.indices); ++index) {
    if (contains(first.index_set(), index)) continue;
    dims.push_back(fmt::format("{}={}", signature.indices[index], example_size(signature, index)));
  }
  if (!dims.empty()) flags.insert(flags.end(), {"--dims", fmt::to_string(fmt::join(dims, ","))});
  return flags;
}

std::vector<std::string> tensor_names(const Signature& signature, bool outputs) {
  std::vector<std::string> names;
  for (const TensorDeclaration& tensor : signature.tensors) {
    if (tensor.output == outputs) names.push_back(tensor.name);
  }
  return names;
}

}  // namespace

std::string_view version() { return WARPFOLD_VERSION; }

std::vector<OperatorInfo> ops() {
  std::vector<OperatorInfo> list;
  for (const std::string& name : builtin_operators()) {
    const Operator op = load_operator(name);
    list.push_back({name, op.description, tensor_names(op.signature, false),
                    tensor_names(op.signature, true), example_of(op)});
  }
  return list;
}

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> list;
  for (const Machine& machine : list_machines()) {
    const auto& device = *machine.device;
    list.push_back({std::string(name(device.api)), device.model, machine.target.arch,
                    machine.target.spelling(), device.units, device.cache_bytes,
                    device.memory_bytes, device.driver, device.ordinal});
  }
  return list;
}

std::vector<std::string> strategies() {
  const std::vector<std::string_view> names = strategy_names();
  return {names.begin(), names.end()};
}

}  // namespace warpfold::tuning
