#include "schedule/rowwise/geometry.hpp"

#include <algorithm>
#include <limits>
#include <span>

#include "base/numbers.hpp"

namespace warpfold {
namespace {

constexpr std::int64_t kMostResidentBlocks = 32;
constexpr std::int64_t kAddressRegisters = 16;

std::ptrdiff_t count_users(const std::vector<Sweep>& sweeps, NodeId id) {
  return std::ranges::count_if(
      sweeps, [&](const Sweep& sweep) { return std::ranges::binary_search(sweep.nodes, id); });
}

std::vector<NodeId> find_carried(const Stage& stage, const std::vector<Sweep>& sweeps, bool gpu) {
  std::vector<NodeId> carried;
  for (NodeId id = 0; id < std::ssize(stage.op.nodes); ++id) {
    const Node& node = stage.op.nodes[id];
    const bool worth = gpu ? stage.is_bulk(id) : is_real_function(node.operation);
    if (worth && count_users(sweeps, id) > 1) carried.push_back(id);
  }
  return carried;
}

// Gathers are left out, as their indices may depend on the last reduction.
std::vector<NodeId> find_late_loads(const Stage& stage, const std::vector<Sweep>& sweeps) {
  std::vector<NodeId> loads;
  if (sweeps.size() < 2) return loads;
  for (const NodeId id : sweeps.back().nodes) {
    const Node& node = stage.op.nodes[id];
    if (node.operation == Operation::load && node.gathered.empty() &&
        stage.problem.tensors[node.item].present && count_users(sweeps, id) == 1) {
      loads.push_back(id);
    }
  }
  return loads;
}

std::int64_t inner_stride(const Stage& stage, const std::vector<int>& dims) {
  return dims.empty() ? 0 : stage.dominant_strides[dims.back()];
}

}  // namespace

DType carried_type(const Stage& stage, NodeId node) {
  const Node& of = stage.op.nodes[node];
  return of.operation == Operation::load ? stage.problem.tensors[of.item].layout.dtype
                                         : stage.types[node].result;
}

StageProfile::StageProfile(const Stage& of, const Target& on)
    : stage(of),
      target(on),
      rows(of.size(of.kept)),
      length(ceil_div(of.size(of.reduced),
                      std::max<std::int64_t>(of.problem.extent(of.segment_owner()), 1))),
      dynamic_rows(of.is_dynamic(of.kept)),
      dynamic_length(of.is_dynamic(of.reduced) || of.rows.segment),
      element_bytes(size_of(of.problem.tensors[of.dominant].layout.dtype)),
      kept_stride(inner_stride(of, of.kept)),
      reduced_stride(inner_stride(of, of.reduced)),
      carried{find_carried(of, of.separate, on.is_gpu()), find_carried(of, of.online, on.is_gpu())},
      late_loads{find_late_loads(of, of.separate), find_late_loads(of, of.online)} {
  for (int t = 0; t < std::ssize(stage.problem.tensors); ++t) {
    const BoundTensor& tensor = stage.problem.tensors[t];
    uses_f64 = uses_f64 || (tensor.present && tensor.layout.dtype == DType::f64);
    if (stage.streamed[t] && stage.writes(t)) streamed_outputs += size_of(tensor.layout.dtype);
  }
  for (NodeId id = 0; id < std::ssize(stage.op.nodes); ++id) {
    const Node& node = stage.op.nodes[id];
    uses_f64 = uses_f64 || stage.types[id].result == DType::f64;
    transcendentals +=
        is_real_function(node.operation) && (stage.along_row(id) || stage.rows.over == 0) ? 1 : 0;
    if (stage.is_bulk(id)) streamed_inputs += size_of(carried_type(stage, id));
    if (node.operation != Operation::reduce) continue;
    if (node.reducer == Reducer::custom) {
      for (const NodeId part : stage.op.combinations[node.item].left)
        accumulator_bytes += std::max(4, size_of(stage.types[part].result));
      accumulator_parts += static_cast<int>(node.operands.size());
      continue;
    }
    // An online pair has up to three values of state, and an argmin or argmax has two.
    const bool paired = std::ranges::count(stage.pairs, id, &OnlinePair::second) > 0;
    // A centre also tracks its row's least and largest values.
    const bool centre = std::ranges::count(stage.centres, id) > 0;
    const int parts = paired || centre ? 3 : finds_position(node.reducer) ? 2 : 1;
    const int bytes = size_of(stage.types[id].operands);
    accumulator_parts += parts;
    accumulator_bytes += finds_position(node.reducer) ? bytes + 8 : parts * bytes;
  }
  compute_bytes = std::max(uses_f64 ? 8 : 4, element_bytes);
}

int Geometry::row_lanes() const {
  return schedule.vector_axis == VectorAxis::kept && profile.stage.has_row_vectors()
             ? schedule.vector
             : 1;
}

int Geometry::step_lanes() const {
  return schedule.vector_axis == VectorAxis::reduced && !profile.stage.reduced.empty()
             ? schedule.vector
             : 1;
}

int Geometry::threads() const {
  return profile.target.is_gpu() ? schedule.rows * schedule.group : 1;
}

bool Geometry::rows_fastest() const {
  return schedule.vector_axis == VectorAxis::kept && schedule.reduce >= Reduce::block;
}

bool Geometry::has_bulky_row_outputs() const {
  constexpr std::int64_t kLongestRow = 16;
  return row_lanes() > 1 && !profile.stage.row_outputs.empty() && profile.length <= kLongestRow;
}

bool Geometry::reads_slabs() const {
  constexpr std::int64_t kWidestBytes = 16 << 10;  // The sums must fit the first-level cache.
  return !profile.target.is_gpu() && schedule.reduce == Reduce::grid && row_lanes() > 1 &&
         profile.stage.separate.size() == 1 && !profile.stage.rows.segment &&
         profile.rows * profile.element_bytes <= kWidestBytes;
}

int Geometry::row_threads_in_warp() const {
  return std::clamp(profile.target.warp / (rows_fastest() ? schedule.rows : 1), 1, schedule.group);
}

int Geometry::cluster_parts() const {
  const bool by_warp =
      schedule.combine == Combine::shuffle && row_threads_in_warp() >= schedule.splits;
  return by_warp ? schedule.group / row_threads_in_warp() : 1;
}

std::vector<int> Geometry::tile_dims() const {
  const std::vector<int>& kept = profile.stage.kept;
  return schedule.order == Order::swapped && row_lanes() == 1
             ? std::vector(kept.rbegin(), kept.rend())
             : kept;
}

std::int64_t Geometry::tiles() const {
  return count_vectors(profile.stage, profile.stage.kept, row_lanes());
}

std::int64_t Geometry::steps() const {
  if (profile.stage.rows.segment) return ceil_div(2 * profile.length, step_lanes());
  return count_vectors(profile.stage, profile.stage.reduced, step_lanes());
}

std::int64_t Geometry::steps_per_thread() const {
  return ceil_div(steps(), std::int64_t{schedule.group} * schedule.splits);
}

std::int64_t Geometry::blocks() const {
  return ceil_div(tiles(), std::int64_t{schedule.rows} * schedule.rows_per_thread) *
         schedule.splits;
}

std::int64_t Geometry::block_cap() const {
  const Target& target = profile.target;
  if (!target.is_gpu()) return kMaxElements * schedule.splits;
  std::int64_t cap = std::min(target.max_blocks, target.max_grid_threads / threads());
  if (schedule.waves > 0) cap = std::min(cap, resident_blocks() * target.units * schedule.waves);
  return std::max<std::int64_t>(cap / schedule.splits, 1) * schedule.splits;
}

const std::vector<Sweep>& Geometry::sweeps() const {
  return schedule.passes == Passes::online ? profile.stage.online : profile.stage.separate;
}

const std::vector<NodeId>& Geometry::carried() const {
  return profile.carried[static_cast<int>(schedule.passes)];
}

const std::vector<NodeId>& Geometry::late_loads() const {
  return profile.late_loads[static_cast<int>(schedule.passes)];
}

bool Geometry::can_preload() const {
  return schedule.group > 1 && keep() == Keep::registers && !late_loads().empty() &&
         profile.length > 0;
}

Keep Geometry::keep() const {
  if (sweeps().size() <= 1 || (schedule.keep == Keep::shared && carried().empty()))
    return Keep::reload;
  return schedule.keep;
}

std::int64_t Geometry::capacity(int dim) const {
  const Stage& stage = profile.stage;
  if (std::ranges::count(stage.reduced, dim) == 0 || keep() == Keep::reload)
    return std::numeric_limits<std::int64_t>::max();
  if (stage.reduced.size() > 1) return stage.problem.dims[dim].size;
  return steps_per_thread() * schedule.group * schedule.splits * step_lanes();
}

std::int64_t Geometry::shared_bytes() const {
  const std::int64_t rows_held = std::int64_t{row_lanes()} * schedule.rows_per_thread;
  std::int64_t bytes = 0;
  if (keep() == Keep::shared) {
    const std::int64_t slots = steps_per_thread() * step_lanes() * rows_held * threads();
    for (const NodeId id : carried()) {
      bytes += slots * size_of(carried_type(profile.stage, id)) + kFullAlignment;
    }
  }
  std::int64_t slots = 0;
  if (schedule.reduce == Reduce::cluster) {
    slots = std::int64_t{schedule.rows} * schedule.splits * cluster_parts();
    bytes += std::ssize(sweeps()) * kFullAlignment;  // The mbarriers.
  }
  if (schedule.combine == Combine::tree && schedule.group > 1) {
    slots += threads();
  } else if (schedule.group > row_threads_in_warp()) {
    slots += threads() / row_threads_in_warp();
  }
  if (slots == 0) return bytes;
  // A kernel of reduce=grid combines both the partial results of earlier sweeps and its own.
  return bytes + slots * rows_held * profile.accumulator_bytes +
         2 * profile.accumulator_parts * schedule.rows_per_thread * kFullAlignment;
}

std::int64_t Geometry::registers() const {
  const std::int64_t words = profile.compute_bytes / 4;
  const std::int64_t inputs = std::max(1, profile.streamed_inputs / profile.element_bytes);
  const std::int64_t steps_held = keep() == Keep::registers
                                      ? steps_per_thread()
                                      : std::min<std::int64_t>(schedule.unroll, steps_per_thread());
  const std::int64_t held =
      steps_held * step_lanes() * words * (keep() == Keep::registers ? 1 : inputs);
  const std::int64_t sums = std::min<std::int64_t>(profile.accumulator_bytes / 4, 3 * words);
  // Preloaded values are held in their type in memory, and a thread's rows share their weights.
  std::int64_t preloaded_bytes = 0;
  for (const NodeId id : preloads() ? std::span(late_loads()) : std::span<const NodeId>()) {
    const int rows = profile.stage.is_bulk(id) ? row_lanes() * schedule.rows_per_thread : 1;
    preloaded_bytes += steps_held * step_lanes() * rows * size_of(carried_type(profile.stage, id));
  }
  return kAddressRegisters + (held + sums) * row_lanes() * schedule.rows_per_thread +
         preloaded_bytes / 4;
}

std::int64_t Geometry::resident_blocks() const {
  const Target& target = profile.target;
  const std::int64_t padded = round_up(threads(), target.warp);
  std::int64_t blocks = std::min(kMostResidentBlocks, target.threads_per_unit / padded);
  if (target.registers_per_unit > 0) {
    blocks = std::min(blocks, target.registers_per_unit / (round_up(registers(), 8) * padded));
  }
  if (const std::int64_t bytes = shared_bytes(); bytes > 0 && target.shared_per_unit > 0) {
    blocks = std::min(blocks, target.shared_per_unit / bytes);
  }
  return std::max<std::int64_t>(blocks, 1);
}

}  // namespace warpfold
