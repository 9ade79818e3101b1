#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/error.hpp"
#include "problem/axes.hpp"
#include "problem/problem.hpp"

namespace warpfold {
namespace {

using Role = TensorDeclaration::Role;

void check_layout(const std::string& name, const Layout& layout) {
  check_shape(layout.shape);
  if (layout.strides.size() != layout.shape.size()) {
    fail("{} has {} axes but {} strides", name, layout.shape.size(), layout.strides.size());
  }
  for (std::size_t i = 0; i < layout.shape.size(); ++i) {
    const std::int64_t limit = kMaxElements / std::max<std::int64_t>(layout.shape[i] - 1, 1);
    if (layout.strides[i] > limit || layout.strides[i] < -limit) {
      fail("the strides of {} reach too far; the limit is 2^40 elements", name);
    }
  }
  if (layout.alignment < size_of(layout.dtype) ||
      !std::has_single_bit(unsigned(layout.alignment))) {
    fail("the alignment of {} is {}; it must be a power of two, and at least an element's {} bytes",
         name, layout.alignment, size_of(layout.dtype));
  }
}

// Threads would race for an element that two positions share. Each stride must exceed the span of
// all smaller ones, which holds for every slice, transpose and reversal of an array.
void check_no_overlap(const std::string& name, const Layout& layout) {
  std::vector<std::pair<std::int64_t, std::int64_t>> steps;
  for (std::size_t i = 0; i < layout.shape.size() && layout.elements() > 0; ++i) {
    if (layout.shape[i] > 1) steps.emplace_back(std::abs(layout.strides[i]), layout.shape[i]);
  }
  std::ranges::sort(steps);
  std::int64_t reach = 0;
  for (const auto& [stride, size] : steps) {
    if (stride <= reach) {
      fail("the output {} has strides {}, so its elements may overlap; make it contiguous", name,
           fmt::join(layout.strides, ","));
    }
    reach += stride * (size - 1);
  }
}

Extents shape_of(const TensorDeclaration& tensor, const std::vector<std::vector<int>>& parts,
                 const std::vector<Dim>& axes) {
  Extents shape;
  for (const std::vector<int>& axis : parts) {
    Extents sizes;
    for (const int part : axis) sizes.push_back(axes[part].size);
    shape.push_back(contiguous(DType::f32, sizes).elements() +
                    (tensor.role == Role::offsets ? 1 : 0));
  }
  return shape;
}

// Fills the tensors, with a stride for each of `axes`.
void bind_tensors(const Signature& signature, const ProblemRequest& request,
                  const std::vector<Dim>& axes, Problem& problem) {
  for (const TensorDeclaration& tensor : signature.tensors) {
    const std::vector<std::vector<int>> parts = parts_of(signature, tensor, axes);
    const Extents shape = shape_of(tensor, parts, axes);

    BoundTensor bound{.present = !request.omitted.contains(tensor.name),
                      .output = tensor.output,
                      .gathers = tensor.gathers};
    if (!bound.present && !tensor.fallback) {
      fail("{} needs the input '{}'", signature.name, tensor.name);
    }
    if (const auto given = request.layouts.find(tensor.name); given != request.layouts.end()) {
      bound.layout = given->second;
      bound.layout.alignment = std::min(bound.layout.alignment, kFullAlignment);
    } else {
      const auto dtype = request.dtypes.find(tensor.name);
      bound.layout = contiguous(
          dtype != request.dtypes.end() ? dtype->second : tensor.default_dtype(request.dtype),
          shape);
    }
    if (bound.layout.shape != shape) {
      fail("{} has shape {}, but the other tensors need it to be {}", tensor.name,
           format_shape(bound.layout.shape), format_shape(shape));
    }
    const DType dtype = bound.layout.dtype;
    if (tensor.dtype && dtype != *tensor.dtype &&
        !(is_wide_integer(dtype) && is_wide_integer(*tensor.dtype))) {
      fail("{} is {}, but {} declares it {}", tensor.name, name(dtype), signature.name,
           name(*tensor.dtype));
    }
    if (tensor.role == Role::offsets && shape[0] > 1 && bound.layout.strides[0] != 1) {
      fail("{} has stride {}, but offsets must be contiguous", tensor.name,
           bound.layout.strides[0]);
    }
    bound.strides.assign(axes.size(), 0);
    for (std::size_t a = 0; a < parts.size() && bound.present; ++a) {
      std::int64_t stride = bound.layout.strides[a];
      for (std::size_t k = parts[a].size(); k-- > 0;) {
        bound.strides[parts[a][k]] = stride;
        stride *= std::max<std::int64_t>(axes[parts[a][k]].size, 1);
      }
    }
    problem.tensors.push_back(std::move(bound));
  }
}

bool is_cut_into_segments(const Signature& signature, int index) {
  return std::ranges::any_of(signature.tensors, [&](const TensorDeclaration& tensor) {
    return tensor.role == Role::offsets && tensor.target == index;
  });
}

// Drops axes of size 1 and merges neighbours, so that equal work gets equal dims.
void merge_axes(const Signature& signature, const std::vector<Dim>& axes, Problem& problem) {
  std::vector<int> order(axes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int a) { return std::pair(axes[a].index, a); });

  const bool alike = indices_are_alike(signature);
  std::vector<int> inner;  // The innermost axis of each dim, which has its strides.
  for (const int a : order) {
    const Dim& axis = axes[a];
    const bool stands_for_index =
        axis.dynamic && std::ranges::none_of(order, [&](int b) {
          return axes[b].index == axis.index && (axes[b].size != 1 || b > a);
        });
    if (axis.size == 1 && !stands_for_index && !is_cut_into_segments(signature, axis.index))
      continue;

    bool merges = !inner.empty();
    if (merges && problem.dims.back().index != axis.index) {
      const Dim& outer = problem.dims.back();
      merges = alike && outer.dynamic == axis.dynamic && outer.size != 0 && axis.size != 0;
    }
    for (const BoundTensor& tensor : problem.tensors) {
      merges = merges && tensor.strides[inner.back()] == tensor.strides[a] * axis.size;
    }
    if (merges) {
      problem.dims.back().size *= axis.size;
      inner.back() = a;
    } else {
      problem.dims.push_back(axis);
      inner.push_back(a);
    }
  }
  for (BoundTensor& tensor : problem.tensors) {
    Extents strides;
    for (const int a : inner) strides.push_back(tensor.strides[a]);
    tensor.strides = std::move(strides);
  }
}

std::vector<double> bind_scalars(const Signature& signature, const ProblemRequest& request) {
  std::vector<double> values;
  for (const ScalarDeclaration& scalar : signature.scalars) values.push_back(scalar.value);
  for (const auto& [name, value] : request.scalars) {
    const int s = find_scalar(signature, name);
    check_scalar(signature, s, value);
    values[s] = value;
  }
  return values;
}

std::string describe(const Signature& signature, const ProblemRequest& request) {
  const Layout& first = request.layouts.at(signature.tensors.front().name);
  std::string label = fmt::format("{} {}", format_shape(first.shape), name(request.dtype));
  for (const auto& [tensor, dtype] : request.dtypes) {
    label += fmt::format(",{}={}", tensor, name(dtype));
  }
  if (signature.axis && first.shape.size() > 1) {
    label += fmt::format(" axis {}", fmt::join(chosen_axes(request, first.shape), ","));
  }
  for (const auto& [index, size] : request.dims) label += fmt::format(" {}={}", index, size);
  if (first.strides != contiguous(first.dtype, first.shape).strides) {
    label += fmt::format(" strides {}", fmt::join(first.strides, ","));
  }
  if (first.alignment < kFullAlignment) label += fmt::format(" alignment {}", first.alignment);
  for (const auto& [tensor, layout] : request.layouts) {
    if (&layout != &first && layout.strides != contiguous(layout.dtype, layout.shape).strides)
      label += fmt::format(" {} strides {}", tensor, fmt::join(layout.strides, ","));
  }
  if (!request.dynamic.empty()) {
    label += fmt::format(" dynamic {}", fmt::join(request.dynamic, ","));
  }
  if (request.batch_invariant) label += " batch-invariant";
  if (!request.omitted.empty()) {
    label += fmt::format(" without {}", fmt::join(request.omitted, ","));
  }
  return label;
}

}  // namespace

Problem bind(const Signature& signature, const ProblemRequest& request) {
  for (const auto& [name, layout] : request.layouts) {
    const bool output = signature.tensors[find_tensor(signature, name)].output;
    check_layout(name, layout);
    if (output) check_no_overlap(name, layout);
  }
  for (const auto& [name, dtype] : request.dtypes) find_tensor(signature, name);
  for (const std::string& name : request.omitted) find_tensor(signature, name);
  if (!request.layouts.contains(signature.tensors.front().name)) {
    fail("{} needs the input '{}'", signature.name, signature.tensors.front().name);
  }

  const std::vector<Dim> axes = find_axes(signature, request);
  Problem problem{.dtype = request.dtype,
                  .dims = axes,
                  .nests = signature.nests,
                  .batch_invariant = request.batch_invariant};
  for (const Extents& shape : problem.nest_shapes()) check_shape(shape);
  for (const auto& [name, size] : request.dims) {
    if (const std::int64_t extent = problem.extent(only(find_index(signature, name)));
        extent != size) {
      fail("--dims gives {}={}, but the shape makes it {}", name, size, extent);
    }
  }
  if (std::ranges::any_of(axes, [&](const Dim& axis) {
        return axis.size == 0 && contains(signature.searched, axis.index);
      })) {
    fail("{} looks for a position along an axis of size 0, which has none", signature.name);
  }
  problem.dims.clear();
  bind_tensors(signature, request, axes, problem);
  merge_axes(signature, axes, problem);
  problem.scalars = bind_scalars(signature, request);
  problem.label = describe(signature, request);
  return problem;
}

}  // namespace warpfold
