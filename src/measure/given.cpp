#include "measure/given.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace warpfold {
namespace {

int doublings(double top, double bottom) {
  return bottom > 0 && top > bottom ? std::ilogb(top / bottom) : 0;
}

IndexPattern pattern_of_offsets(int tensor, const Tensor& offsets, double edges) {
  const std::int64_t segments = offsets.layout.elements() - 1;
  double longest = 0;
  for (std::int64_t i = 0; i < segments; ++i) {
    longest = std::max(longest, static_cast<double>(offsets.at(i + 1) - offsets.at(i)));
  }
  return {tensor, doublings(longest * static_cast<double>(segments), edges)};
}

IndexPattern pattern_of_indices(int tensor, const Tensor& indices, double nodes) {
  std::unordered_map<std::int64_t, double> degrees;
  double largest = 0;
  double travelled = 0;
  const std::int64_t count = indices.layout.elements();
  for (std::int64_t i = 0; i < count; ++i) {
    largest = std::max(largest, ++degrees[static_cast<std::int64_t>(indices.at(i))]);
    if (i > 0) travelled += static_cast<double>(std::abs(indices.at(i) - indices.at(i - 1)));
  }
  const auto edges = static_cast<double>(count);
  return {tensor, doublings(largest * nodes, edges), doublings(travelled, edges)};
}

}  // namespace

std::vector<IndexPattern> find_patterns(const Signature& signature, const Problem& problem,
                                        const GivenInputs& given) {
  using Role = TensorDeclaration::Role;
  std::vector<IndexPattern> patterns;
  for (const auto& [t, tensor] : given) {
    const TensorDeclaration& declared = signature.tensors[t];
    if (declared.role == Role::data) continue;
    const auto extent = static_cast<double>(problem.extent(only(declared.target)));
    patterns.push_back(declared.role == Role::offsets ? pattern_of_offsets(t, tensor, extent)
                                                      : pattern_of_indices(t, tensor, extent));
  }
  return patterns;
}

}  // namespace warpfold
