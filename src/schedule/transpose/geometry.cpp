#include "schedule/transpose/geometry.hpp"

#include <algorithm>

#include "base/numbers.hpp"
#include "schedule/rowwise/schedule.hpp"

namespace warpfold {

const std::vector<Knob>& transpose_knobs() {
  static const std::vector<Knob> knobs = {{.name = "vector", .least = 1},
                                          {.name = "tile_m", .least = 1},
                                          {.name = "tile_n", .least = 1},
                                          {.name = "block_m", .least = 1},
                                          {.name = "block_n", .least = 1},
                                          schedule_knobs()[find_knob(schedule_knobs(), "stream")],
                                          tiled_knobs()[find_knob(tiled_knobs(), "staging")]};
  return knobs;
}

Advantage TransposeProfile::advantage() const {
  return std::min(size_m(), size_n()) >= 8 ? Advantage::likely : Advantage::none;
}

std::optional<TransposeProfile> find_transpose(const Stage& stage, const Target& target) {
  if (stage.rows.over != 0 || !can_tile(stage, target)) return std::nullopt;
  const Extents& written = stage.problem.tensors[stage.op.outputs.front().tensor].strides;
  const auto n = std::ranges::find_if(stage.kept, [&](int d) { return written[d] == 1; });
  if (n == stage.kept.end()) return std::nullopt;

  std::vector<NodeId> roots;
  for (const Output& output : stage.op.outputs) roots.push_back(output.value);
  const std::vector<NodeId> loads = loads_among(stage, needed_nodes(stage.op, roots));
  for (const int m : stage.kept) {
    TransposeProfile profile{stage, target, m, *n, stage.kept};
    for (const NodeId id : loads) {
      const Node& load = stage.op.nodes[id];
      if (!load.gathered.empty() || !is_contiguous(stage, id, m) ||
          std::abs(stage.problem.tensors[load.item].strides[*n]) <= 1) {
        continue;
      }
      profile.crossed.push_back(id);
      profile.element_bytes = std::max(profile.element_bytes, loaded_bytes(stage, id));
    }
    if (profile.crossed.empty()) continue;
    std::erase_if(profile.batch, [&](int d) { return d == m || d == *n; });
    return profile;
  }
  return std::nullopt;
}

std::int64_t TransposeGeometry::blocks() const {
  return profile.stage.size(profile.batch) * ceil_div(profile.size_m(), span_m()) *
         ceil_div(profile.size_n(), span_n());
}

std::int64_t TransposeGeometry::shared_bytes() const {
  if (!profile.target.is_gpu() && !stages_on_stack()) return 0;
  const std::int64_t elements =
      stages_on_stack() ? span_m() * staged_pitch() : (span_m() + 1) * span_n();
  return std::ssize(profile.crossed) * (elements * profile.element_bytes + kFullAlignment);
}

}  // namespace warpfold
