// The subcommands that say what there is: ops and devices.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "cli/output.hpp"
#include "operator/operator.hpp"
#include "problem/text.hpp"
#include "search/machine.hpp"

namespace warpfold::cli {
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

int ops_command(const Options& options) {
  OrderedJson list = OrderedJson::array();
  std::vector<std::array<std::string, 3>> lines;
  std::size_t name_width = 0;
  std::size_t tensors_width = 0;
  for (const std::string& name : builtin_operators()) {
    const Operator op = load_operator(name);
    const auto inputs = tensor_names(op.signature, false);
    const auto outputs = tensor_names(op.signature, true);
    list.push_back({{"name", name},
                    {"description", op.description},
                    {"inputs", inputs},
                    {"outputs", outputs},
                    {"example", example_of(op)}});
    const std::string tensors =
        fmt::format("{} -> {}", fmt::join(inputs, ", "), fmt::join(outputs, ", "));
    lines.push_back({name, tensors, op.description});
    name_width = std::max(name_width, name.size());
    tensors_width = std::max(tensors_width, tensors.size());
  }
  if (options.json) {
    print_json(list);
    return kDone;
  }
  for (const auto& [name, tensors, description] : lines) {
    fmt::print("{:<{}}  {:<{}}  {}\n", name, name_width, tensors, tensors_width, description);
  }
  return kDone;
}

int devices_command(const Options& options) {
  OrderedJson list = OrderedJson::array();
  for (const Machine& machine : list_machines()) {
    const DeviceInfo& device = *machine.device;
    list.push_back({{"api", name(device.api)},
                    {"model", device.model},
                    {"arch", machine.target.arch},
                    {"target", machine.target.spelling()},
                    {"units", device.units},
                    {"cache_bytes", device.cache_bytes},
                    {"memory_bytes", device.memory_bytes},
                    {"driver", device.driver}});
    if (options.json) continue;
    fmt::print("{:<14} {}: {} units, {:.3g} MiB of cache, {:.1f} GiB of memory; {}\n",
               machine.target.spelling(), device.model, device.units,
               static_cast<double>(device.cache_bytes) / 0x1p20,
               static_cast<double>(device.memory_bytes) / 0x1p30, device.driver);
  }
  if (options.json) print_json(list);
  return kDone;
}

}  // namespace warpfold::cli
