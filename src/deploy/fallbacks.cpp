#include "deploy/fallbacks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "deploy/contraction_fallbacks.hpp"
#include "deploy/fallback_problems.hpp"
#include "deploy/index_sets.hpp"
#include "deploy/layouts.hpp"
#include "problem/distance.hpp"

namespace warpfold {
namespace {

using Role = TensorDeclaration::Role;

// With more reduced indices that may have size 0, not every subset of them gets kernels.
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

// The CPU has a fallback for rows up to each of these lengths. It takes the schedule of rows that
// have exactly that length, which holds them in registers or on the stack between sweeps.
constexpr std::array<std::int64_t, 4> kCpuBands = {4, 16, 64, 1024};
// Those schedules are for a problem that stays in the cache, and so has no streaming stores.
constexpr std::int64_t kCachedElements = 1 << 17;
// A map of up to this many elements has such a schedule too.
constexpr std::int64_t kLongestCachedMap = 1 << 21;

// How many unmergeable axes one index may span in the "any layout" fallback.
constexpr int kMostKeptAxes = 4;
constexpr int kMostReducedAxes = 3;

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

Axes spread_axes(const Signature& signature) {
  Axes axes;
  for (const int index : signature.tensors.front().indices) {
    const bool spans = (signature.axis || index == signature.rest) && !is_cut(signature, index);
    const bool in_row = contains(row_indices(signature), index);
    axes.insert(axes.end(), !spans ? 1 : in_row ? kMostReducedAxes : kMostKeptAxes, index);
  }
  return axes;
}

// Leaves a gap after each axis, so that binding cannot merge any. `stride` is the last axis's.
void leave_gaps(Layout& layout, std::int64_t stride = 2) {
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

// Lists the fallbacks of one operator and its types, from the most particular to the most general.
class FallbackList {
 public:
  FallbackList(const Signature& signature, const TensorTypes& types, bool gpu)
      : signature_(signature), types_(types), gpu_(gpu), rows_(row_axes(signature)) {}

  std::vector<Fallback> list() && {
    if (const std::optional<Contraction> contraction = find_contraction(signature_)) {
      fallbacks_ = contraction_fallbacks(signature_, *contraction, types_, gpu_);
      usual_ = usual_sizes(signature_, *contraction);
    } else {
      add_without_rest();
      if (gpu_) {
        add_gpu_bands();
      } else {
        add_cpu_bands();
      }
      add(bind_at(rows_, usual_), "contiguous");
      add_strided_rows();
    }
    if (signature_.axis && rows_.size() == 2 && !is_cut(signature_, rows_.front()))
      add(bind_at({rows_[0], rows_[1], rows_[0]}, usual_), "columns");

    Problem any = with_any_address(bind_with_gaps(spread_axes(signature_), 2));
    any.any_layout = true;
    add(std::move(any), "any layout");
    return std::move(fallbacks_);
  }

 private:
  Fallback& add(Problem problem, std::string_view layout) {
    problem.label = describe(signature_, types_, layout);
    return fallbacks_.emplace_back(std::move(problem), static_cast<int>(fallbacks_.size()));
  }

  Problem bind_at(const Axes& axes, const Extents& sizes) const {
    return warpfold::bind(signature_, request_for(signature_, types_, axes, sizes));
  }

  Problem bind_with_gaps(const Axes& axes, std::int64_t innermost_stride) const {
    const TensorDeclaration& first = signature_.tensors.front();
    ProblemRequest request = request_for(signature_, types_, axes, usual_);
    if (first.role != Role::offsets) leave_gaps(request.layouts[first.name], innermost_stride);
    return warpfold::bind(signature_, request);
  }

  void add_gpu_bands() {
    const IndexSet row = row_indices(signature_);
    if (!std::has_single_bit(row) || (row & signature_.dynamic) != 0) return;
    for (const auto& [name, scale, least_length, most_length, most_rows] : kGpuBands) {
      Fallback& band = add(bind_at(rows_, sizes_at(signature_, scale)), name);
      for (const Dim& dim : band.problem.dims) {
        band.limits.push_back(contains(row, dim.index)
                                  ? Guard::Size{dim.index, least_length, most_length}
                                  : Guard::Size{dim.index, 1, most_rows});
      }
    }
  }

  void add_cpu_bands() {
    const IndexSet row = row_indices(signature_);
    if (row == 0 && signature_.indices.size() == 1 && fixed_indices(signature_) == 0) {
      Fallback& map = add(with_any_address(bind_at(rows_, {kCachedElements})), "cached");
      for (const Dim& dim : map.problem.dims)
        map.limits.push_back({dim.index, 1, kLongestCachedMap});
    }
    if (!std::has_single_bit(row) || (row & (signature_.dynamic | fixed_indices(signature_))) != 0)
      return;
    const int index = std::countr_zero(row);
    if (is_cut(signature_, index)) return;
    const auto bind_rows = [&](std::int64_t length, bool is_fixed) {
      Extents sizes = sizes_at(signature_, {kCachedElements / length, length});
      sizes[index] = length;
      ProblemRequest request = request_for(signature_, types_, rows_, sizes);
      if (is_fixed) request.dynamic.erase(signature_.indices[index]);
      return with_any_address(warpfold::bind(signature_, request));
    };
    add(bind_rows(1, true), "rows of 1");
    for (const std::int64_t most : kCpuBands) {
      Fallback& band = add(bind_rows(most, false), fmt::format("rows up to {}", most));
      band.model = bind_rows(most, true);
      for (const Dim& dim : band.problem.dims)
        band.limits.push_back({dim.index, 1, contains(row, dim.index) ? most : kMaxElements});
    }
  }

  // For y[b, c, s...] with no axis in s, the contiguous fallback would have rows of one element.
  void add_without_rest() {
    if (rows_.size() < 2 || rows_.back() != signature_.rest ||
        std::ranges::none_of(signature_.tensors, [&](const TensorDeclaration& tensor) {
          return tensor.output && contains(tensor.index_set(), rows_.back());
        })) {
      return;
    }
    Extents sizes = usual_;
    sizes[rows_[rows_.size() - 2]] *= std::exchange(sizes[rows_.back()], 1);
    ProblemRequest request = request_for(signature_, types_, rows_, sizes);
    request.dynamic.erase(signature_.indices[rows_.back()]);
    add(warpfold::bind(signature_, request), "no further axes");
  }

  // For a map over slices, such as the two halves of a fused projection.
  void add_strided_rows() {
    if (signature_.reduced != 0 || signature_.tensors.front().role != Role::data || rows_.empty())
      return;
    Axes axes = rows_;
    if (axes.back() == signature_.rest) axes.push_back(axes.back());
    if (axes.size() < 2) return;
    Fallback& added = add(with_any_outer_strides(bind_with_gaps(axes, 1), gpu_), "strided rows");
    // With rows of one element it would accept any stride, and be slower than the last fallback.
    for (const Dim& dim : added.problem.dims) added.limits.push_back({dim.index, 1, kMaxElements});
    const std::vector<int> dims = dims_inner_first(added.problem, 0);
    if (!dims.empty()) added.limits[dims.front()].least = 2;
  }

  const Signature& signature_;
  const TensorTypes& types_;
  const bool gpu_;
  Axes rows_;
  Extents usual_ = sizes_at(signature_, kUsual);
  std::vector<Fallback> fallbacks_;
};

}  // namespace

Config fallback_config(const KernelSpace& space, const Provider& op,
                       const std::optional<Problem>& model) {
  return model ? KernelSpace(op, *model, space.target()).default_config() : space.default_config();
}

Problem with_usual_batch(const Signature& signature, Problem problem) {
  const Problem own = problem;
  const Extents usual = sizes_at(signature, kUsual);
  for (Dim& dim : problem.dims) {
    if (!contains(batch_indices(signature) & ~fixed_indices(signature), dim.index)) continue;
    dim.size =
        share_of(usual[dim.index], static_cast<int>(problem.dims_of(only(dim.index)).size()));
  }
  for (int t = 0; t < std::ssize(problem.tensors); ++t) {
    pack(problem, t, dims_inner_first(own, t));
    problem.tensors[t].layout.alignment = kFullAlignment;
  }
  return problem;
}

std::optional<Problem> with_any_batch(const Signature& signature, const Problem& problem) {
  const IndexSet freed = ~row_indices(signature) & ~fixed_indices(signature);
  Problem any_batch = problem;
  for (Dim& dim : any_batch.dims) dim.dynamic = dim.dynamic || contains(freed, dim.index);

  // Binding drops a batch of size 1, so it is put back here, as the outermost dim in memory.
  const std::vector<int>& indices = signature.tensors.front().indices;
  // A contraction's schedule for one row does not suit more; see batch_limits.
  const std::optional<Contraction> contraction = find_contraction(signature);
  if (!indices.empty() && contains(freed, indices.front()) &&
      !(contraction && contraction->shared == indices.front()) &&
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

std::vector<Fallback> list_fallbacks(const Signature& signature, const TensorTypes& types,
                                     bool gpu) {
  return FallbackList(signature, types, gpu).list();
}

std::vector<Fallback> list_empty_fallbacks(const Signature& signature, const TensorTypes& types) {
  const TensorDeclaration& first = signature.tensors.front();
  std::vector<Fallback> fallbacks;
  for (const IndexSet empty : empty_sets(signature)) {
    Axes axes = spread_axes(signature);
    const auto repeats = [&](int a, int b) { return a == b && contains(empty, a); };
    axes.erase(std::ranges::unique(axes, repeats).begin(), axes.end());
    Extents sizes = sizes_at(signature, kUsual);
    for (int i = 0; i < std::ssize(sizes); ++i) sizes[i] = contains(empty, i) ? 0 : sizes[i];
    ProblemRequest request = request_for(signature, types, axes, sizes);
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
