#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "problem/problem.hpp"

namespace warpfold {

// The element types of an operator's tensors, and which optional inputs are present.
struct TensorTypes {
  DType dtype = DType::f32;
  std::vector<DType> dtypes;  // By tensor, as is `present`.
  std::vector<bool> present;

  auto operator<=>(const TensorTypes&) const = default;
};

TensorTypes tensor_types(const Problem& problem);
TensorTypes default_tensor_types(const Signature& signature, DType dtype);

// `types` and its relatives: integer inputs as i32 or i64, and optional inputs present or absent.
std::vector<TensorTypes> related_tensor_types(const Signature& signature, const TensorTypes& types);

// A fallback's label, such as "long rows f16 without bias".
std::string describe(const Signature& signature, const TensorTypes& types, std::string_view layout);

}  // namespace warpfold
