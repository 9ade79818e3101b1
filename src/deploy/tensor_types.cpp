#include "deploy/tensor_types.hpp"

#include <fmt/format.h>

#include <set>

namespace warpfold {
namespace {

// With more optional inputs than this, not every subset of them gets kernels.
constexpr std::size_t kMostFreelyOptional = 3;

std::vector<std::vector<bool>> presences(const Signature& signature, const TensorTypes& types) {
  const std::vector<bool> all(signature.tensors.size(), true);
  std::vector<std::size_t> optional;
  for (std::size_t t = 1; t < all.size(); ++t) {
    if (signature.tensors[t].fallback) optional.push_back(t);
  }
  std::vector<std::vector<bool>> found = {all};
  std::vector<bool> none = all;
  for (const std::size_t t : optional) {
    const std::size_t count = optional.size() <= kMostFreelyOptional ? found.size() : 1;
    for (std::size_t i = 0; i < count; ++i) found.emplace_back(std::vector(found[i]))[t] = false;
    none[t] = false;
  }
  found.insert(found.end(), {none, types.present});
  return found;
}

}  // namespace

TensorTypes tensor_types(const Problem& problem) {
  TensorTypes types{problem.dtype};
  for (const BoundTensor& tensor : problem.tensors) {
    types.dtypes.push_back(tensor.layout.dtype);
    types.present.push_back(tensor.present);
  }
  return types;
}

TensorTypes default_tensor_types(const Signature& signature, DType dtype) {
  TensorTypes types{dtype};
  for (const TensorDeclaration& tensor : signature.tensors) {
    types.dtypes.push_back(tensor.default_dtype(dtype));
    types.present.push_back(true);
  }
  return types;
}

std::vector<TensorTypes> related_tensor_types(const Signature& signature,
                                              const TensorTypes& types) {
  std::set<TensorTypes> related;
  for (const std::optional<DType> width : {std::optional<DType>(), {DType::i32}, {DType::i64}}) {
    for (const std::vector<bool>& present : presences(signature, types)) {
      TensorTypes each{types.dtype, types.dtypes, present};
      for (std::size_t t = 0; t < present.size(); ++t) {
        const TensorDeclaration& tensor = signature.tensors[t];
        if (!present[t]) {
          each.dtypes[t] = tensor.default_dtype(types.dtype);
        } else if (width && !tensor.output && tensor.dtype && is_wide_integer(*tensor.dtype)) {
          each.dtypes[t] = *width;
        }
      }
      related.insert(each);
    }
  }
  return {related.begin(), related.end()};
}

std::string describe(const Signature& signature, const TensorTypes& types,
                     std::string_view layout) {
  std::string label = fmt::format("{} {}", layout, name(types.dtype));
  std::vector<std::string> omitted;
  for (std::size_t t = 0; t < signature.tensors.size(); ++t) {
    const TensorDeclaration& tensor = signature.tensors[t];
    if (!types.present[t]) {
      omitted.push_back(tensor.name);
    } else if (types.dtypes[t] != tensor.default_dtype(types.dtype)) {
      label += fmt::format(",{}={}", tensor.name, name(types.dtypes[t]));
    }
  }
  return omitted.empty() ? label : fmt::format("{} without {}", label, fmt::join(omitted, ","));
}

}  // namespace warpfold
