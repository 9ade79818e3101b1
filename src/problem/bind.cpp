#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>

#include "base/error.hpp"
#include "problem/problem.hpp"

namespace warpfold {
namespace {

template <typename Items, typename Name>
int find_name(const Items& items, Name name_of, const std::string& wanted, std::string_view kind,
              const Signature& signature) {
  std::vector<std::string> names;
  for (const auto& item : items) names.push_back(std::invoke(name_of, item));
  const auto found = std::ranges::find(names, wanted);
  if (found == names.end()) {
    fail("unknown {} '{}'; {} has {}", kind, wanted, signature.name,
         names.empty() ? "none" : fmt::to_string(fmt::join(names, ", ")));
  }
  return static_cast<int>(found - names.begin());
}

int find_index(const Signature& signature, const std::string& name) {
  return find_name(signature.indices, std::identity{}, name, "index", signature);
}

int find_tensor(const Signature& signature, const std::string& name) {
  return find_name(signature.tensors, &TensorDeclaration::name, name, "tensor", signature);
}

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

// Threads would race for an element that two positions share. Each stride must clear all smaller
// ones, which every slice, transpose and reversal of an array does.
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

std::vector<int> chosen_axes(const ProblemRequest& request, const Extents& shape) {
  const auto rank = std::ssize(shape);
  std::vector<int> chosen;
  for (const std::int64_t axis : request.axes.value_or(rank == 0 ? Extents{} : Extents{-1})) {
    if (axis < -rank || axis >= rank) {
      fail("axis {} is out of range for shape {}, which has {} axes", axis, format_shape(shape),
           rank);
    }
    const auto positive = static_cast<int>(axis < 0 ? axis + rank : axis);
    if (std::ranges::count(chosen, positive) > 0) fail("axis {} is named twice", positive);
    chosen.push_back(positive);
  }
  if (chosen.empty()) {
    chosen.resize(rank);
    std::iota(chosen.begin(), chosen.end(), 0);
  }
  std::ranges::sort(chosen);
  return chosen;
}

// The first input's axes in order, then one for each index that it does not have.
std::vector<Dim> assign_axes(const Signature& signature, const ProblemRequest& request) {
  const TensorDeclaration& first = signature.tensors.front();
  const Extents& shape = request.layouts.at(first.name).shape;
  std::vector<Dim> axes;
  if (signature.axis) {
    const std::vector<int> chosen = chosen_axes(request, shape);
    const int other =
        first.indices[first.indices.front() == *signature.axis ? first.indices.size() - 1 : 0];
    if (other == *signature.axis && chosen.size() < shape.size()) {
      fail("{} has one index, so --axis must name every axis: pass --axis all", signature.name);
    }
    for (int a = 0; a < std::ssize(shape); ++a) {
      axes.push_back({std::ranges::count(chosen, a) > 0 ? *signature.axis : other, shape[a]});
    }
  } else {
    if (request.axes && *request.axes != Extents{-1}) {
      fail("{} declares no axis, so --axis does not apply", signature.name);
    }
    if (shape.size() != first.indices.size()) {
      fail("{} takes {} with {} axes, and shape {} has {}", signature.name, first.name,
           first.indices.size(), format_shape(shape), shape.size());
    }
    for (std::size_t a = 0; a < shape.size(); ++a) axes.push_back({first.indices[a], shape[a]});
  }
  return axes;
}

// Which of `axes` a tensor has. Indices in the first input's order keep its interleaving.
std::vector<int> axes_of(const TensorDeclaration& tensor, const TensorDeclaration& first,
                         const std::vector<Dim>& axes) {
  std::vector<int> own;
  for (const int index : tensor.indices) {
    for (int a = 0; a < std::ssize(axes); ++a) {
      if (axes[a].index == index) own.push_back(a);
    }
  }
  if (tensor.indices == first.indices) std::ranges::sort(own);
  return own;
}

// Gives each remaining index one axis, sized by --dims or by a tensor that has it.
void add_open_axes(const Signature& signature, const ProblemRequest& request,
                   std::vector<Dim>& axes) {
  const IndexSet known = signature.tensors.front().index_set();
  const auto rank_of = [&](int index) {
    return contains(known, index) ? std::ranges::count(axes, index, &Dim::index) : 1;
  };
  std::map<int, std::int64_t> sizes;
  for (const auto& [name, size] : request.dims) {
    if (size < 0) fail("--dims: {} has a negative size", name);
    sizes[find_index(signature, name)] = size;
  }
  for (const TensorDeclaration& tensor : signature.tensors) {
    const auto layout = request.layouts.find(tensor.name);
    if (layout == request.layouts.end()) continue;
    std::int64_t a = 0;
    for (const int index : tensor.indices) {
      if (!contains(known, index) && a < std::ssize(layout->second.shape)) {
        sizes.emplace(index, layout->second.shape[a]);
      }
      a += rank_of(index);
    }
  }
  for (int index = 0; index < std::ssize(signature.indices); ++index) {
    if (contains(known, index)) continue;
    if (!sizes.contains(index)) {
      fail("the size of index '{0}' is unknown; pass --dims {0}=N", signature.indices[index]);
    }
    axes.push_back({index, sizes[index]});
  }
}

// Fills the tensors, with a stride for each of `axes`.
void bind_tensors(const Signature& signature, const ProblemRequest& request,
                  const std::vector<Dim>& axes, Problem& problem) {
  for (const TensorDeclaration& tensor : signature.tensors) {
    const std::vector<int> own = axes_of(tensor, signature.tensors.front(), axes);
    Extents shape;
    for (const int a : own) shape.push_back(axes[a].size);

    BoundTensor bound{.present = !request.omitted.contains(tensor.name), .output = tensor.output};
    if (!bound.present && !tensor.fallback) {
      fail("{} needs the input '{}'", signature.name, tensor.name);
    }
    if (const auto given = request.layouts.find(tensor.name); given != request.layouts.end()) {
      bound.layout = given->second;
      bound.layout.alignment = std::min(bound.layout.alignment, kFullAlignment);
    } else {
      const auto dtype = request.dtypes.find(tensor.name);
      bound.layout = contiguous(
          dtype != request.dtypes.end() ? dtype->second : tensor.dtype.value_or(request.dtype),
          shape);
    }
    if (bound.layout.shape != shape) {
      fail("{} has shape {}, but the other tensors need it to be {}", tensor.name,
           format_shape(bound.layout.shape), format_shape(shape));
    }
    const DType dtype = bound.layout.dtype;
    if (tensor.dtype && dtype != *tensor.dtype &&
        !(is_integer(dtype) && is_integer(*tensor.dtype))) {
      fail("{} is {}, but {} declares it {}", tensor.name, name(dtype), signature.name,
           name(*tensor.dtype));
    }
    bound.strides.assign(axes.size(), 0);
    for (std::size_t i = 0; i < own.size() && bound.present; ++i) {
      bound.strides[own[i]] = bound.layout.strides[i];
    }
    problem.tensors.push_back(std::move(bound));
  }
}

// Drops axes of size 1 and merges neighbours, so that equal work gets equal dims.
void merge_axes(const Signature& signature, const std::vector<Dim>& axes, Problem& problem) {
  std::vector<int> order(axes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int a) { return std::pair(axes[a].index, a); });

  const IndexSet distinct = signature.reduced | signature.counted;
  std::vector<int> inner;  // The innermost axis of each dim, which has its strides.
  for (const int a : order) {
    const Dim& axis = axes[a];
    const bool stands_for_index =
        axis.dynamic && std::ranges::none_of(order, [&](int b) {
          return axes[b].index == axis.index && (axes[b].size != 1 || b > a);
        });
    if (axis.size == 1 && !stands_for_index) continue;

    bool merges = !inner.empty();
    if (merges && problem.dims.back().index != axis.index) {
      const Dim& outer = problem.dims.back();
      merges = distinct == 0 && outer.dynamic == axis.dynamic && outer.size != 0 && axis.size != 0;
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
    const int s = find_name(signature.scalars, &ScalarDeclaration::name, name, "scalar", signature);
    if (signature.scalars[s].integer && (value != std::trunc(value) || std::abs(value) > 0x1p53)) {
      fail("{} is an integer in {}, so it cannot be {}", name, signature.name, value);
    }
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
  if (!request.dynamic.empty()) {
    label += fmt::format(" dynamic {}", fmt::join(request.dynamic, ","));
  }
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

  std::vector<Dim> axes = assign_axes(signature, request);
  add_open_axes(signature, request, axes);
  for (const std::string& name : request.dynamic) {
    const int index = find_index(signature, name);
    for (Dim& axis : axes) axis.dynamic = axis.dynamic || axis.index == index;
  }
  Extents whole;
  for (const Dim& axis : axes) whole.push_back(axis.size);
  check_shape(whole);

  Problem problem{.dtype = request.dtype, .dims = axes};
  for (const auto& [name, size] : request.dims) {
    if (const std::int64_t extent = problem.extent(only(find_index(signature, name)));
        extent != size) {
      fail("--dims gives {}={}, but the shape makes it {}", name, size, extent);
    }
  }
  if (problem.extent(signature.searched) == 0) {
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
