#include "deploy/fallbacks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <set>

#include "base/error.hpp"
#include "problem/distance.hpp"

namespace warpfold {
namespace {

using Role = TensorDeclaration::Role;

// With more optional inputs than this, not every subset of them gets kernels.
constexpr std::size_t kMostFreelyOptional = 3;
// The same limit, for the reduced indices that may have size 0.
constexpr int kMostFreelyEmpty = 3;

// The size that a fallback's schedule is chosen for: the products of the kept and of the reduced
// indices.
struct Scale {
  std::int64_t rows = 0;
  std::int64_t length = 0;
};
constexpr Scale kUsual{4096, 512};
constexpr std::int64_t kUsualSegment = 16;

// A class of row lengths and counts with its own GPU fallback. A row may need anything from part of
// a warp to many blocks, so no one schedule suits all. A problem uses the first band that contains
// it, or else the fallback for kUsual.
struct Band {
  std::string_view name;
  Scale scale;
  std::int64_t least_length = 1;
  std::int64_t most_length = kMaxElements;
  std::int64_t most_rows = kMaxElements;
};
constexpr std::array<Band, 3> kGpuBands = {
    {{"short rows", {65536, 32}, 1, 96},
     {"few long rows", {4, 1 << 20}, 1 << 16, kMaxElements, 32},
     {"long rows", {1024, 16384}, 3072}}};

// How many unmergeable axes one index may span in the "any layout" fallback.
constexpr int kMostKeptAxes = 4;
constexpr int kMostReducedAxes = 3;

IndexSet all_indices(const Signature& signature) {
  return only(static_cast<int>(signature.indices.size())) - 1;
}

IndexSet fixed_indices(const Signature& signature) {
  IndexSet fixed = 0;
  for (int i = 0; i < std::ssize(signature.sizes); ++i)
    fixed |= signature.sizes[i] > 0 ? only(i) : 0;
  return fixed;
}

// One of `count` equal factors of `size`, as a power of two.
std::int64_t share_of(std::int64_t size, int count) {
  return std::int64_t{1} << std::max(1L, std::lround(std::log2(size) / count));
}

Extents sizes_at(const Signature& signature, Scale scale) {
  IndexSet cut = 0;
  IndexSet segments = 0;
  for (const TensorDeclaration& tensor : signature.tensors) {
    if (tensor.role != Role::offsets) continue;
    cut |= only(tensor.target);
    segments |= tensor.index_set();
  }
  // An index that is only gathered from, such as a graph's nodes, adds no work.
  IndexSet looped = signature.nests.empty() ? all_indices(signature) : 0;
  for (const IndexSet nest : signature.nests) looped |= nest;
  const IndexSet fixed = fixed_indices(signature);
  const IndexSet row = row_indices(signature) & ~cut & ~fixed;
  const IndexSet kept = (looped | segments) & ~row & ~cut & ~fixed;
  if (row == 0 && cut == 0) scale.rows *= scale.length;

  Extents sizes(signature.indices.size(), scale.rows);
  for (int i = 0; i < std::ssize(sizes); ++i) {
    if (contains(row, i)) sizes[i] = share_of(scale.length, std::popcount(row));
    if (contains(kept, i)) sizes[i] = share_of(scale.rows, std::popcount(kept));
    if (contains(fixed, i)) sizes[i] = signature.fixed_size(i);
  }
  for (const TensorDeclaration& tensor : signature.tensors) {
    if (tensor.role != Role::offsets) continue;
    sizes[tensor.indices.front()] = scale.rows;
    sizes[tensor.target] = scale.rows * kUsualSegment;
  }
  return sizes;
}

bool is_cut(const Signature& signature, int index) {
  return std::ranges::any_of(signature.tensors, [&](const TensorDeclaration& tensor) {
    return tensor.role == Role::offsets &&
           (tensor.target == index || tensor.indices.front() == index);
  });
}

// The index of each axis of the first input. An axis like (g c) has one for each part.
using Axes = std::vector<int>;

Axes spread_axes(const Signature& signature) {
  Axes axes;
  for (const int index : signature.tensors.front().indices) {
    const bool spans = (signature.axis || index == signature.rest) && !is_cut(signature, index);
    const bool in_row = contains(row_indices(signature), index);
    axes.insert(axes.end(), !spans ? 1 : in_row ? kMostReducedAxes : kMostKeptAxes, index);
  }
  return axes;
}

ProblemRequest request_for(const Signature& signature, const TensorTypes& types, const Axes& axes,
                           Scale scale, IndexSet empty = 0) {
  const TensorDeclaration& first = signature.tensors.front();
  Extents sizes = sizes_at(signature, scale);
  for (int i = 0; i < std::ssize(sizes); ++i) sizes[i] = contains(empty, i) ? 0 : sizes[i];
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
  if (first.role == Role::offsets) ++shape.front();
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

// Leaves gaps between the elements along each axis, so that binding cannot merge any axes.
void leave_gaps(Layout& layout) {
  std::int64_t stride = 2;
  for (std::size_t a = layout.shape.size(); a-- > 0;) {
    layout.strides[a] = stride;
    stride *= layout.shape[a] + 1;
  }
}

// The sets of indices that can all have size 0 while some output has elements. An index that is
// only gathered from by an index input, such as a graph's nodes, can be empty only if a loop is
// empty too.
std::set<IndexSet> empty_sets(const Signature& signature) {
  IndexSet looped = 0;
  for (const IndexSet nest : signature.nests) looped |= nest;
  IndexSet picked = 0;
  for (const TensorDeclaration& tensor : signature.tensors)
    picked |= tensor.role == Role::index ? only(tensor.target) : 0;
  std::set<IndexSet> sets;
  for (const TensorDeclaration& output : signature.tensors) {
    if (!output.output) continue;
    const IndexSet spare = all_indices(signature) & ~output.index_set() & ~signature.searched &
                           ~fixed_indices(signature);
    const IndexSet loops = spare & (looped | (signature.gathered & ~picked));
    for (IndexSet some = loops; some != 0; some = (some - 1) & loops) {
      if (std::popcount(loops) > kMostFreelyEmpty && some != loops && !std::has_single_bit(some))
        continue;
      sets.insert({some, some | (spare & ~looped)});
    }
  }
  return sets;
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

Problem with_usual_batch(const Signature& signature, Problem problem) {
  const std::vector<Dim> own = problem.dims;
  const Extents usual = sizes_at(signature, kUsual);
  for (Dim& dim : problem.dims) {
    if (!contains(batch_indices(signature) & ~fixed_indices(signature), dim.index)) continue;
    dim.size =
        share_of(usual[dim.index], static_cast<int>(problem.dims_of(only(dim.index)).size()));
  }
  for (BoundTensor& tensor : problem.tensors) {
    std::vector<std::size_t> inner_first(own.size());
    std::iota(inner_first.begin(), inner_first.end(), 0);
    std::erase_if(inner_first, [&](std::size_t d) { return tensor.strides[d] == 0; });
    std::ranges::sort(inner_first, {}, [&](std::size_t d) {
      return std::pair(std::abs(tensor.strides[d]), own[d].size);
    });
    tensor.layout = {tensor.layout.dtype};
    for (const std::size_t d : inner_first) {
      tensor.layout.strides.push_back(tensor.strides[d] = tensor.layout.elements());
      tensor.layout.shape.push_back(problem.dims[d].size);
    }
  }
  return problem;
}

std::optional<Problem> with_any_batch(const Signature& signature, const Problem& problem) {
  const IndexSet freed = ~row_indices(signature) & ~fixed_indices(signature);
  Problem any_batch = problem;
  for (Dim& dim : any_batch.dims) dim.dynamic = dim.dynamic || contains(freed, dim.index);

  // Binding drops a batch of size 1, so it is put back here, as the outermost dim in memory.
  const std::vector<int>& indices = signature.tensors.front().indices;
  if (!indices.empty() && contains(freed, indices.front()) &&
      problem.dims_of(only(indices.front())).empty()) {
    const int batch = indices.front();
    const auto place = std::ssize(problem.dims_of(only(batch) - 1));
    any_batch.dims.insert(any_batch.dims.begin() + place, {batch, 1, true});
    for (std::size_t t = 0; t < any_batch.tensors.size(); ++t) {
      BoundTensor& tensor = any_batch.tensors[t];
      const bool varies = tensor.present && contains(signature.tensors[t].index_set(), batch);
      tensor.strides.insert(tensor.strides.begin() + place, varies ? tensor.layout.elements() : 0);
    }
  }
  if (any_batch.key() == problem.key()) return std::nullopt;
  return any_batch;
}

Problem with_any_address(Problem problem) {
  for (BoundTensor& tensor : problem.tensors)
    tensor.layout.alignment = size_of(tensor.layout.dtype);
  return problem;
}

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

std::vector<Fallback> list_fallbacks(const Signature& signature, const TensorTypes& types,
                                     bool gpu) {
  const TensorDeclaration& first = signature.tensors.front();
  std::vector<Fallback> fallbacks;
  const auto add = [&](const ProblemRequest& request, std::string_view layout) -> Fallback& {
    Problem problem = warpfold::bind(signature, request);
    problem.label = describe(signature, types, layout);
    return fallbacks.emplace_back(std::move(problem), static_cast<int>(fallbacks.size()));
  };

  Axes rows = first.indices;
  if (signature.axis) std::ranges::sort(rows, {}, [&](int i) { return i == signature.axis; });
  const IndexSet row = row_indices(signature);
  if (gpu && std::has_single_bit(row) && (row & signature.dynamic) == 0) {
    for (const auto& [name, scale, least_length, most_length, most_rows] : kGpuBands) {
      Fallback& band = add(request_for(signature, types, rows, scale), name);
      for (const Dim& dim : band.problem.dims) {
        band.limits.push_back(contains(row, dim.index)
                                  ? Guard::Size{dim.index, least_length, most_length}
                                  : Guard::Size{dim.index, 1, most_rows});
      }
    }
  }
  add(request_for(signature, types, rows, kUsual), "contiguous");
  if (signature.axis && rows.size() == 2 && !is_cut(signature, rows.front())) {
    add(request_for(signature, types, {rows[0], rows[1], rows[0]}, kUsual), "columns");
  }

  ProblemRequest any = request_for(signature, types, spread_axes(signature), kUsual);
  if (first.role != Role::offsets) leave_gaps(any.layouts[first.name]);
  Problem& last = add(any, "any layout").problem;
  last = with_any_address(last);
  last.any_layout = true;
  return fallbacks;
}

std::vector<Fallback> list_empty_fallbacks(const Signature& signature, const TensorTypes& types) {
  const TensorDeclaration& first = signature.tensors.front();
  std::vector<Fallback> fallbacks;
  for (const IndexSet empty : empty_sets(signature)) {
    Axes axes = spread_axes(signature);
    const auto repeats = [&](int a, int b) { return a == b && contains(empty, a); };
    axes.erase(std::ranges::unique(axes, repeats).begin(), axes.end());
    ProblemRequest request = request_for(signature, types, axes, kUsual, empty);
    if (first.role != Role::offsets) leave_gaps(request.layouts[first.name]);
    try {
      Problem problem = with_any_address(warpfold::bind(signature, request));
      problem.any_layout = true;
      problem.label = describe(signature, types, "empty");
      fallbacks.push_back({std::move(problem)});
    } catch (const InputError&) {  // No call can have these sizes either.
      continue;
    }
  }
  return fallbacks;
}

}  // namespace warpfold
