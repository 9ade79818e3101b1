#include "runtime/element_types.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "runtime/arch_compatibility.hpp"

namespace warpfold {
namespace {

// For each tensor, its type, or none if it is an input that is left out.
using Types = std::vector<std::optional<DType>>;

Types types_of(const Plan& plan) {
  Types types;
  for (const Guard::Operand& tensor : plan.guard.tensors) {
    types.push_back(tensor.present ? std::optional(tensor.dtype) : std::nullopt);
  }
  return types;
}

std::optional<DType> type_of(const BoundTensor& tensor) {
  return tensor.present ? std::optional(tensor.layout.dtype) : std::nullopt;
}

std::string_view describe_type(std::optional<DType> type) {
  return type ? name(*type) : "left out";
}

// `export --dtype` gives all tensors one type, so a mix of them has to be tuned.
std::string advice(const Signature& signature, const ProblemRequest& request,
                   const TensorDeclaration& at_fault) {
  if (at_fault.dtype || request.omitted.contains(at_fault.name)) {
    return "tune this problem and export again";
  }
  std::string mix;
  for (const TensorDeclaration& tensor : signature.tensors) {
    const auto given = request.layouts.find(tensor.name);
    if (tensor.dtype || given == request.layouts.end() || given->second.dtype == request.dtype)
      continue;
    mix += fmt::format(",{}={}", tensor.name, name(given->second.dtype));
  }
  if (mix.empty()) {
    return fmt::format("export again with `--dtype {0}`, or in Python with dtypes=[\"{0}\"]",
                       name(request.dtype));
  }
  return fmt::format("give the tensors one type, or tune {} with `--dtype {}{}` and export again",
                     signature.name, name(request.dtype), mix);
}

}  // namespace

bool has_types_of(const Plan& plan, const Problem& problem) {
  return std::ranges::equal(plan.guard.tensors, problem.tensors,
                            [](const Guard::Operand& wanted, const BoundTensor& tensor) {
                              return tensor.present == wanted.present &&
                                     (!tensor.present || tensor.layout.dtype == wanted.dtype);
                            });
}

std::optional<std::string> match_types(const BundleReader& reader, Catalogue& catalogue,
                                       const Signature& signature, const Problem& problem,
                                       const DeviceInfo& device, ProblemRequest& request) {
  std::set<Types> available;
  for (StoredKernel& kernel : catalogue.kernels) {
    if (!compatibility(kernel.device, device)) continue;
    if (has_types_of(reader.plan(kernel), problem)) return std::nullopt;
    available.insert(types_of(reader.plan(kernel)));
  }
  if (available.empty()) return std::nullopt;

  std::vector<std::size_t> open;
  for (std::size_t t = 0; t < signature.tensors.size(); ++t) {
    const TensorDeclaration& tensor = signature.tensors[t];
    if (tensor.output && !request.layouts.contains(tensor.name)) {
      open.push_back(t);
      continue;
    }
    std::set<std::string_view> taken;
    for (const Types& types : available) taken.insert(describe_type(types[t]));
    const std::optional<DType> given = type_of(problem.tensors[t]);
    std::erase_if(available, [&](const Types& types) { return types[t] != given; });
    if (available.empty()) {
      return fmt::format("no kernel in {} runs {} with these types: {} must be {}, but is {}; {}",
                         reader.path(), signature.name, tensor.name, fmt::join(taken, " or "),
                         describe_type(given), advice(signature, request, tensor));
    }
  }
  const Types& widest = *std::ranges::max_element(available, {}, [&](const Types& types) {
    int bytes = 0;
    for (const std::size_t t : open) bytes += size_of(types[t].value_or(DType::boolean));
    return bytes;
  });
  for (const std::size_t t : open) {
    if (const std::optional<DType> type = widest[t])
      request.dtypes[signature.tensors[t].name] = *type;
  }
  return std::nullopt;
}

}  // namespace warpfold
