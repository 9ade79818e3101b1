#include "deploy/fallback_problems.hpp"

#include <algorithm>

#include "deploy/fallbacks.hpp"
#include "deploy/index_sets.hpp"
#include "deploy/layouts.hpp"

namespace warpfold {

Axes row_axes(const Signature& signature) {
  Axes axes = signature.tensors.front().indices;
  if (signature.axis) std::ranges::sort(axes, {}, [&](int i) { return i == signature.axis; });
  return axes;
}

ProblemRequest request_for(const Signature& signature, const TensorTypes& types, const Axes& axes,
                           const Extents& sizes) {
  const TensorDeclaration& first = signature.tensors.front();
  ProblemRequest request{.dtype = types.dtype,
                         .dynamic = {signature.indices.begin(), signature.indices.end()}};
  if (signature.axis) request.axes.emplace();

  Extents shape;
  for (const int index : axes) {
    const auto count = static_cast<int>(std::ranges::count(axes, index));
    if (!contains(first.joined, index)) shape.push_back(1);
    shape.back() *= count > 1 ? share_of(sizes[index], count) : sizes[index];
    if (index == signature.axis) request.axes->push_back(std::ssize(shape) - 1);
  }
  if (first.role == TensorDeclaration::Role::offsets) ++shape.front();
  request.layouts[first.name] = contiguous(types.dtypes.front(), shape);

  for (int i = 0; i < std::ssize(sizes); ++i) {
    if (std::ranges::count(axes, i) <= 1) request.dims[signature.indices[i]] = sizes[i];
  }
  for (std::size_t t = 1; t < signature.tensors.size(); ++t) {
    request.dtypes[signature.tensors[t].name] = types.dtypes[t];
    if (!types.present[t]) request.omitted.insert(signature.tensors[t].name);
  }
  return request;
}

// Strides that are arguments hide the alignment of all rows but the first, so the CPU gains too
// little from aligned tensors to be worth a second kernel.
Problem with_any_outer_strides(Problem problem, bool gpu) {
  separate_strides(problem);
  return gpu ? problem : with_any_address(std::move(problem));
}

}  // namespace warpfold
