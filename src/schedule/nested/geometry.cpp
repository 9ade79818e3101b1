#include "schedule/nested/geometry.hpp"

#include <algorithm>

#include "base/numbers.hpp"

namespace warpfold {
namespace {

// The part of a symbolic width that a CPU block takes, in elements.
constexpr std::int64_t kSymbolicWidth = 256;

std::vector<NodeId> swept_loads(const Stage& stage, const std::vector<NodeId>& roots,
                                IndexSet along) {
  std::vector<NodeId> loads = loads_among(stage, needed_nodes(stage.op, roots));
  std::erase_if(loads, [&](NodeId id) {
    const IndexSet free = stage.op.nodes[id].free;
    return (free & stage.nested->swept) == 0 || (free & along) == 0;
  });
  return loads;
}

bool any_contiguous(const Stage& stage, const std::vector<NodeId>& loads, int dim) {
  return std::ranges::any_of(loads, [&](NodeId id) { return is_contiguous(stage, id, dim); });
}

// The dims of `indices`, ending with one along which the loads are contiguous, if there is one.
std::vector<int> dims_for_loads(const Stage& stage, IndexSet indices,
                                const std::vector<NodeId>& loads) {
  std::vector<int> dims = stage.problem.dims_of(indices);
  std::ranges::sort(dims, {}, [&](int d) { return std::pair(any_contiguous(stage, loads, d), d); });
  return dims;
}

}  // namespace

const std::vector<Knob>& nested_knobs() {
  static const std::vector<Knob> knobs = {
      {.name = "vector", .least = 1}, {.name = "group", .least = 1},
      {.name = "tile_m", .least = 1}, {.name = "tile_t", .least = 1},
      {.name = "tile_e", .least = 1}, {.name = "block_t", .least = 1},
      {.name = "splits", .least = 1}, {"prefetch"}};
  return knobs;
}

NestedProfile::NestedProfile(const Stage& of, const Target& on)
    : stage(of),
      target(on),
      form(*of.nested),
      batch(of.kept),
      swept(of.reduced),
      compute_bytes(warpfold::compute_bytes(of)) {
  wide_sums = static_cast<int>(std::ranges::count_if(form.sums, &NestedSum::is_wide));
  dot_loads = swept_loads(stage, form.dot_terms(stage.op), form.inner);
  value_loads = swept_loads(stage, form.value_factors(), form.width);
  inner = dims_for_loads(stage, form.inner, dot_loads);
  width = dims_for_loads(stage, form.width, value_loads);

  std::vector<NodeId> loads = dot_loads;
  loads.insert(loads.end(), value_loads.begin(), value_loads.end());
  const auto along =
      std::ranges::find_if(swept, [&](int d) { return any_contiguous(stage, loads, d); });
  if (along != swept.end()) std::ranges::rotate(along, along + 1, swept.end());
  const auto transposed = [&](const std::vector<NodeId>& own, const std::vector<int>& dims) {
    return any_contiguous(stage, own, swept.back()) && !any_contiguous(stage, own, dims.back());
  };
  transposed_dots = transposed(dot_loads, inner);
  transposed_values = transposed(value_loads, width);
  for (const NodeId id : loads) element_bytes = std::max(element_bytes, loaded_bytes(stage, id));
  for (const int d : stage.kept) {
    const bool shares =
        std::ranges::none_of(loads, [&](NodeId id) { return varies_along(stage, id, d); });
    if (shares && stage.problem.dims[d].size >= size_m()) m = d;
  }
  if (m) std::erase(batch, *m);
}

std::int64_t NestedProfile::position_bytes() const {
  std::int64_t bytes = 0;
  for (const NodeId id : dot_loads) bytes += stage.size(inner) * loaded_bytes(stage, id);
  for (const NodeId id : value_loads) bytes += stage.size(width) * loaded_bytes(stage, id);
  return std::max<std::int64_t>(bytes, 1);
}

std::int64_t NestedGeometry::inner_vectors() const {
  return count_vectors(profile.stage, profile.inner, schedule.vector);
}

std::int64_t NestedGeometry::width_vectors() const {
  return count_vectors(profile.stage, profile.width, schedule.vector);
}

std::int64_t NestedGeometry::block_vectors() const {
  if (profile.target.is_gpu()) return std::int64_t{schedule.group} * schedule.tile_e;
  const bool is_symbolic = profile.stage.is_dynamic(profile.width);
  return round_up(is_symbolic ? ceil_div(kSymbolicWidth, schedule.vector) : width_vectors(),
                  schedule.tile_e);
}

std::int64_t NestedGeometry::blocks() const {
  return profile.stage.size(profile.batch) * ceil_div(profile.size_m(), schedule.tile_m) *
         ceil_div(width_vectors(), block_vectors()) * schedule.splits;
}

std::int64_t NestedGeometry::positions_at_once() const {
  return std::int64_t{schedule.block_t} *
         (profile.target.is_gpu() ? schedule.tile_t : schedule.vector);
}

std::int64_t NestedGeometry::shared_bytes() const {
  const NestedForm& form = profile.form;
  const std::int64_t dots = std::ssize(form.dots);
  const std::int64_t narrow = 1 + std::ssize(form.sums) - profile.wide_sums;
  const std::int64_t row_bytes = std::int64_t{schedule.tile_m} * profile.compute_bytes;
  const std::int64_t dot_bytes = std::int64_t{schedule.tile_m} * dots * 8;
  if (!profile.target.is_gpu()) {
    return (dot_bytes + row_bytes * (1 + profile.wide_sums)) * positions_at_once() +
           row_bytes * profile.wide_sums * block_vectors() * schedule.vector +
           (1 + dots + 2L * profile.wide_sums) * kFullAlignment;
  }
  const bool shuffles = can_shuffle(profile.target, threads());
  const std::int64_t arrays = narrow + std::int64_t{profile.wide_sums} * schedule.tile_e;
  const std::int64_t values =
      narrow + std::int64_t{profile.wide_sums} * schedule.tile_e * schedule.vector;
  const std::int64_t places =
      shuffles ? threads() / std::max(profile.target.warp / schedule.group, 1) : threads();
  // The dots are joined in the whole iterations, and again in the ragged one.
  const std::int64_t joins = shuffles && schedule.group <= profile.target.warp ? 0 : 2;
  return places * values * row_bytes + arrays * schedule.tile_m * kFullAlignment +
         joins * schedule.tile_t *
             (dot_bytes * threads() + dots * schedule.tile_m * kFullAlignment);
}

std::int64_t NestedGeometry::registers() const {
  constexpr std::int64_t kAddresses = 24;
  const NestedSchedule& s = schedule;
  const std::int64_t words = s.vector * profile.compute_bytes / 4;
  const std::int64_t dots = std::ssize(profile.form.dots);
  if (!profile.target.is_gpu()) {
    const int sums = s.tile_m * s.tile_e * profile.wide_sums + std::min(s.tile_m, s.tile_e) + 1;
    return words * std::max<std::int64_t>(
                       sums, s.tile_m * s.tile_t * dots + std::min(s.tile_m, s.tile_t) + 1);
  }
  const std::int64_t inner = ceil_div(inner_vectors(), s.group);
  // Elements that are loaded one by one take a register each.
  const auto bytes = [&](bool transposed) {
    return std::max(profile.element_bytes, transposed ? 4 : 1);
  };
  const std::int64_t loaded = (inner * bytes(profile.transposed_dots) +
                               std::int64_t{s.tile_e} * bytes(profile.transposed_values)) *
                              s.tile_t * s.vector / 4;
  return kAddresses + loaded +
         s.tile_m *
             (words * (inner + std::int64_t{s.tile_e} * profile.wide_sums) + 2 + s.tile_t * dots);
}

}  // namespace warpfold
