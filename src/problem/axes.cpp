#include "problem/axes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>

#include "base/error.hpp"
#include "base/suggest.hpp"
#include "problem/distance.hpp"

namespace warpfold {
namespace {

using Role = TensorDeclaration::Role;

constexpr std::int64_t kUnknown = -1;

template <typename Items, typename Name>
int find_name(const Items& items, Name name_of, const std::string& wanted, std::string_view kind,
              const Signature& signature) {
  std::vector<std::string> names;
  for (const auto& item : items) names.push_back(std::invoke(name_of, item));
  const auto found = std::ranges::find(names, wanted);
  if (found == names.end()) {
    fail("unknown {} '{}'; {} has {}{}", kind, wanted, signature.name,
         names.empty() ? "none" : fmt::to_string(fmt::join(names, ", ")),
         did_you_mean(wanted, names));
  }
  return static_cast<int>(found - names.begin());
}

std::vector<Dim> axes_by_choice(const Signature& signature, const ProblemRequest& request,
                                int axis) {
  const TensorDeclaration& first = signature.tensors.front();
  const Extents& shape = request.layouts.at(first.name).shape;
  const std::vector<int> chosen = chosen_axes(request, shape);
  const int other = first.indices.front() == axis ? first.indices.back() : first.indices.front();
  if (other == axis && chosen.size() < shape.size()) {
    fail("{} has one index, so --axis must name every axis: pass --axis all", signature.name);
  }
  std::vector<Dim> axes;
  axes.reserve(shape.size());
  for (int a = 0; a < std::ssize(shape); ++a) {
    axes.push_back({std::ranges::count(chosen, a) > 0 ? axis : other, kUnknown});
  }
  return axes;
}

std::vector<Dim> axes_by_position(const Signature& signature, const ProblemRequest& request) {
  const TensorDeclaration& first = signature.tensors.front();
  const Extents& shape = request.layouts.at(first.name).shape;
  if (request.axes && *request.axes != Extents{-1}) {
    fail("{} declares no axis, so --axis does not apply", signature.name);
  }
  const auto least =
      std::ssize(first.indices) - std::popcount(first.joined) - (signature.rest ? 1 : 0);
  const auto spare = std::ssize(shape) - least;
  if (spare < 0 || (spare > 0 && !signature.rest)) {
    fail("{} takes {} with {}{} {}, and shape {} has {}", signature.name, first.name,
         signature.rest ? "at least " : "", least, least == 1 ? "axis" : "axes",
         format_shape(shape), shape.size());
  }
  std::vector<Dim> axes;
  for (const int index : first.indices) {
    axes.insert(axes.end(), index == signature.rest ? spare : 1, {index, kUnknown});
  }
  return axes;
}

// Infers the size of each of `axes` that is the only unknown part of one of the tensor's axes.
// Returns whether it inferred any.
bool learn_sizes(const Signature& signature, const TensorDeclaration& tensor, const Extents& shape,
                 std::vector<Dim>& axes) {
  const std::vector<std::vector<int>> parts = parts_of(signature, tensor, axes);
  bool learnt = false;
  for (std::size_t a = 0; a < std::min(parts.size(), shape.size()); ++a) {
    std::vector<int> unknown;
    Extents known;
    std::vector<std::string> spelled;
    for (const int part : parts[a]) {
      if (axes[part].size == kUnknown) {
        unknown.push_back(part);
      } else {
        known.push_back(axes[part].size);
        spelled.push_back(fmt::format("{}={}", signature.indices[axes[part].index], known.back()));
      }
    }
    if (unknown.size() != 1) continue;
    const std::int64_t size = shape[a] - (tensor.role == Role::offsets ? 1 : 0);
    if (size < 0) fail("{} is empty, but offsets have at least their first, 0", tensor.name);
    const std::int64_t divisor = contiguous(DType::f32, known).elements();
    if (divisor == 0 || size % divisor != 0) {
      fail("axis {} of {} has size {}, which {} does not divide", a, tensor.name, size,
           fmt::join(spelled, " times "));
    }
    axes[unknown.front()].size = size / divisor;
    learnt = true;
  }
  return learnt;
}

void take_fixed_sizes(const Signature& signature, const ProblemRequest& request,
                      std::vector<Dim>& axes) {
  for (Dim& axis : axes) {
    const std::int64_t size = signature.fixed_size(axis.index);
    if (size == 0) continue;
    const std::string& name = signature.indices[axis.index];
    if (request.dims.contains(name) && request.dims.at(name) != size)
      fail("--dims gives {}={}, but {} fixes it at {}", name, request.dims.at(name), signature.name,
           size);
    axis.size = size;
  }
}

// --dims sets only the sizes that the first input leaves unknown. `bind` checks the others against
// it.
void take_dims(const Signature& signature, const ProblemRequest& request, std::vector<Dim>& axes) {
  for (const auto& [name, size] : request.dims) {
    if (size < 0) fail("--dims: {} has a negative size", name);
    const int index = find_index(signature, name);
    for (Dim& axis : axes) {
      if (axis.index == index && axis.size == kUnknown) axis.size = size;
    }
  }
}

// A tensor with too few axes also leaves a size unknown, and then advice to pass --dims would
// mislead.
[[noreturn]] void fail_unsized(const Signature& signature, const ProblemRequest& request,
                               const std::vector<Dim>& axes, int index) {
  for (const TensorDeclaration& tensor : signature.tensors) {
    const auto given = request.layouts.find(tensor.name);
    if (given == request.layouts.end()) continue;
    const Extents& shape = given->second.shape;
    if (const std::size_t rank = parts_of(signature, tensor, axes).size(); shape.size() < rank) {
      fail("{} has shape {}, but {} needs it to have {} {}", tensor.name, format_shape(shape),
           signature.name, rank, rank == 1 ? "axis" : "axes");
    }
  }
  const auto first = std::ranges::find_if(signature.tensors, [&](const TensorDeclaration& tensor) {
    return contains(tensor.index_set(), index);
  });
  const bool only_outputs = first != signature.tensors.end() && first->output;
  fail("the size of index '{0}' is unknown; pass --dims {0}=N{1}", signature.indices[index],
       only_outputs ? fmt::format(", or give the runtime the output {}", first->name) : "");
}

void check_segments(const Signature& signature, const std::vector<Dim>& axes) {
  for (const TensorDeclaration& tensor : signature.tensors) {
    if (tensor.role != Role::offsets) continue;
    const auto size_along = [&](int index) {
      if (const auto count = std::ranges::count(axes, index, &Dim::index); count != 1) {
        fail("the segments of {} need '{}' to be one axis, and here it is {}", tensor.name,
             signature.indices[index], count);
      }
      return std::ranges::find(axes, index, &Dim::index)->size;
    };
    const std::int64_t length = size_along(tensor.target);
    if (size_along(tensor.indices.front()) == 0 && length > 0) {
      fail("{} has no segment to hold {}={}", tensor.name, signature.indices[tensor.target],
           length);
    }
  }
}

}  // namespace

int find_index(const Signature& signature, const std::string& name) {
  return find_name(signature.indices, std::identity{}, name, "index", signature);
}

int find_tensor(const Signature& signature, const std::string& name) {
  return find_name(signature.tensors, &TensorDeclaration::name, name, "tensor", signature);
}

int find_scalar(const Signature& signature, const std::string& name) {
  return find_name(signature.scalars, &ScalarDeclaration::name, name, "scalar", signature);
}

bool indices_are_alike(const Signature& signature) {
  return (signature.reduced | signature.counted | signature.gathered) == 0 &&
         std::ranges::all_of(signature.tensors, [&](const TensorDeclaration& tensor) {
           return tensor.role == Role::data &&
                  tensor.index_set() == signature.tensors.front().index_set();
         });
}

void check_scalar(const Signature& signature, int scalar, double value) {
  const auto& [name, initial, integer] = signature.scalars[scalar];
  if (integer && value != std::trunc(value)) {
    fail("{} is an integer in {}, so it cannot be {}", name, signature.name, value);
  }
  // From 2^53 on, `value` may have been rounded when it was parsed.
  if (integer && std::abs(value) >= 0x1p53) {
    fail("{} is an integer in {}, so its magnitude must be below 2^53", name, signature.name);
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

std::vector<Dim> find_axes(const Signature& signature, const ProblemRequest& request) {
  const TensorDeclaration& first = signature.tensors.front();
  std::vector<Dim> axes = signature.axis ? axes_by_choice(signature, request, *signature.axis)
                                         : axes_by_position(signature, request);
  for (int index = 0; index < std::ssize(signature.indices); ++index) {
    if (!contains(first.index_set(), index)) axes.push_back({index, kUnknown});
  }
  take_fixed_sizes(signature, request, axes);
  learn_sizes(signature, first, request.layouts.at(first.name).shape, axes);
  take_dims(signature, request, axes);
  for (bool learnt = true; learnt;) {
    learnt = false;
    for (const TensorDeclaration& tensor : signature.tensors) {
      const auto given = request.layouts.find(tensor.name);
      if (given == request.layouts.end()) continue;
      learnt = learn_sizes(signature, tensor, given->second.shape, axes) || learnt;
    }
  }

  IndexSet dynamic = signature.dynamic;
  if (request.batch_invariant) dynamic |= batch_indices(signature);
  for (const std::string& name : request.dynamic) dynamic |= only(find_index(signature, name));
  for (Dim& axis : axes) {
    if (axis.size == kUnknown) fail_unsized(signature, request, axes, axis.index);
    axis.dynamic = contains(dynamic, axis.index) && signature.fixed_size(axis.index) == 0;
  }
  check_segments(signature, axes);
  return axes;
}

std::vector<std::vector<int>> parts_of(const Signature& signature, const TensorDeclaration& tensor,
                                       const std::vector<Dim>& axes) {
  std::vector<std::vector<int>> parts;
  for (std::size_t i = 0; i < tensor.indices.size(); ++i) {
    const int index = tensor.indices[i];
    const bool follows = contains(tensor.joined, index);
    const bool leads =
        i + 1 < tensor.indices.size() && contains(tensor.joined, tensor.indices[i + 1]);
    if (leads && !follows) parts.emplace_back();
    for (int a = 0; a < std::ssize(axes); ++a) {
      if (axes[a].index != index) continue;
      if (!leads && !follows) parts.emplace_back();
      parts.back().push_back(a);
    }
  }
  // Indices in the first input's order keep its interleaving.
  if (tensor.indices == signature.tensors.front().indices) std::ranges::sort(parts);
  return parts;
}

}  // namespace warpfold
