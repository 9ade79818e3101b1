#include "deploy/fallbacks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "deploy/contraction.hpp"
#include "deploy/index_sets.hpp"
#include "deploy/layouts.hpp"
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

// Limits the rows that share the operand to the band, if they are one dim.
std::vector<Guard::Size> limits_of(const Problem& problem, const Contraction& contraction,
                                   const BatchBand& band) {
  const std::vector<int> shared = problem.dims_of(only(contraction.shared));
  if (shared.size() != 1) return {};
  std::vector<Guard::Size> limits;
  for (const Dim& dim : problem.dims) limits.push_back({dim.index, 0, kMaxElements});
  limits[shared.front()] = {contraction.shared, band.least, band.most};
  return limits;
}

// Lists the fallbacks of one operator and its types, from the most particular to the most general.
class FallbackList {
 public:
  FallbackList(const Signature& signature, const TensorTypes& types, bool gpu)
      : signature_(signature), types_(types), gpu_(gpu), rows_(signature.tensors.front().indices) {
    if (signature.axis) std::ranges::sort(rows_, {}, [&](int i) { return i == signature.axis; });
  }

  std::vector<Fallback> list() && {
    if (const std::optional<Contraction> contraction = find_contraction(signature_)) {
      add_contraction(*contraction);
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

  // Strides that are arguments hide the alignment of all rows but the first, so the CPU gains too
  // little from aligned tensors to be worth a second kernel.
  Problem with_any_outer_strides(Problem problem) const {
    separate_strides(problem);
    return gpu_ ? problem : with_any_address(std::move(problem));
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
    Fallback& added = add(with_any_outer_strides(bind_with_gaps(axes, 1)), "strided rows");
    // With rows of one element it would accept any stride, and be slower than the last fallback.
    for (const Dim& dim : added.problem.dims) added.limits.push_back({dim.index, 1, kMaxElements});
    const std::vector<int> dims = dims_inner_first(added.problem, 0);
    if (!dims.empty()) added.limits[dims.front()].least = 2;
  }

  void add_contraction(const Contraction& contraction) {
    const Extents inner_sizes = usual_inner_sizes(signature_, contraction);
    const std::vector<BatchBand> bands = batch_bands(signature_, contraction);
    for (const std::int64_t inner : inner_sizes) {
      for (const BatchBand& band : bands) add_band(contraction, band, inner, true);
    }
    const std::int64_t inner = inner_sizes.empty() ? 1 : inner_sizes.front();
    for (const BatchBand& band : bands) add_band(contraction, band, inner, false);
    if (gpu_) add_huge_bands(contraction, bands, inner);
    usual_ = usual_sizes(signature_, contraction, bands[1].usual, inner);
  }

  // The other bands have 32-bit offsets on a GPU, which a layer of a language model can outgrow.
  void add_huge_bands(const Contraction& contraction, const std::vector<BatchBand>& bands,
                      std::int64_t inner) {
    constexpr std::int64_t kGrowth = 512;
    const IndexSet free = ~fixed_indices(signature_);
    const IndexSet grown =
        ((contraction.own & free) != 0 ? contraction.own : contraction.batch) & free;
    if (grown == 0) return;
    for (BatchBand band : {bands[1], bands.back()}) {
      band.least = 1;
      Extents sizes = usual_sizes(signature_, contraction, band.usual, inner);
      sizes[std::countr_zero(grown)] *= kGrowth;
      const Problem problem = bind_at(rows_, sizes);
      add(with_any_outer_strides(problem), fmt::format("{}, huge", band.name)).limits =
          limits_of(problem, contraction, band);
    }
  }

  // Adds a kernel for each usual layout of the operand.
  void add_band(const Contraction& contraction, const BatchBand& band, std::int64_t inner,
                bool fixes_inner) {
    ProblemRequest request = request_for(signature_, types_, rows_,
                                         usual_sizes(signature_, contraction, band.usual, inner));
    std::string name(band.name);
    if (band.most == 1) request.dynamic.erase(signature_.indices[contraction.shared]);
    if (fixes_inner && contraction.inner) {
      request.dynamic.erase(signature_.indices[*contraction.inner]);
      name += fmt::format(" {}={}", signature_.indices[*contraction.inner], inner);
    }
    const Problem dense = warpfold::bind(signature_, request);
    const auto add_layout = [&](const Problem& problem, std::string_view layout) {
      add(with_any_outer_strides(problem), fmt::format("{}{}", name, layout)).limits =
          limits_of(problem, contraction, band);
    };
    add_layout(dense, "");

    const std::vector<int> fields = interleaved_inputs(signature_, contraction);
    if (Problem blocks = dense; !fields.empty() && interleave(blocks, fields))
      add_layout(blocks, " interleaved");
    if (std::vector<int> dims = dims_inner_first(dense, contraction.operand); dims.size() == 2) {
      Problem transposed = dense;
      for (int t = 1; t < std::ssize(dense.tensors); ++t) {
        if (!dense.tensors[t].output && dims_inner_first(dense, t) == dims)
          pack(transposed, t, {dims[1], dims[0]});
      }
      add_layout(transposed, " transposed");
    }
  }

  const Signature& signature_;
  const TensorTypes& types_;
  const bool gpu_;
  Axes rows_;  // The first input's indices, with the axis last.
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

std::vector<Guard::Size> batch_limits(const Signature& signature, const Problem& problem) {
  const std::optional<Contraction> contraction = find_contraction(signature);
  if (!contraction || problem.batch_invariant) return {};
  const std::int64_t rows = problem.extent(only(contraction->shared));
  return limits_of(problem, *contraction, band_of(signature, *contraction, rows));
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
