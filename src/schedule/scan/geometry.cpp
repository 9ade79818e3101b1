#include "schedule/scan/geometry.hpp"

#include <algorithm>

#include "schedule/family.hpp"
#include "schedule/rowwise/schedule.hpp"

namespace warpfold {

const std::vector<Knob>& scan_knobs() {
  static const std::vector<Knob> knobs = [] {
    std::vector<Knob> shared;
    for (const char* name :
         {"vector_axis", "vector", "group", "rows", "unroll", "splits", "stream"})
      shared.push_back(schedule_knobs()[find_knob(schedule_knobs(), name)]);
    return shared;
  }();
  return knobs;
}

ScanProfile::ScanProfile(const Stage& of, const Target& on)
    : stage(of), target(on), element_bytes(size_of(of.problem.tensors[of.dominant].layout.dtype)) {
  std::vector<NodeId> roots;
  for (const Output& output : stage.op.outputs) roots.push_back(output.value);
  nodes = needed_nodes(stage.op, roots);
  for (const NodeId id : nodes) {
    if (stage.op.nodes[id].operation != Operation::scan) continue;
    scans.push_back(id);
    state_bytes += size_of(stage.types[id].operands);
  }
}

std::int64_t ScanProfile::inner_size(const std::vector<int>& dims) const {
  return dims.empty() ? 1 : stage.problem.dims[dims.back()].size;
}

// A shuffle needs whole warps, and a row's threads at the same places in each.
int ScanGeometry::shuffling_threads() const {
  const Target& target = profile.target;
  if (!target.shuffles || threads() % target.warp != 0 || !is_power_of_two(thread_stride()))
    return 1;
  return std::clamp(target.warp / thread_stride(), 1, schedule.group);
}

std::int64_t ScanGeometry::steps() const {
  return count_vectors(profile.stage, profile.stage.reduced, step_lanes());
}

std::int64_t ScanGeometry::row_blocks() const {
  return count_vectors(profile.stage, profile.stage.kept, static_cast<int>(block_rows()));
}

std::int64_t ScanGeometry::shared_bytes() const {
  const auto arrays = [&](std::int64_t places) {
    return places * block_rows() * profile.state_bytes + std::ssize(profile.scans) * kFullAlignment;
  };
  if (!profile.target.is_gpu()) return across() ? arrays(1) : 0;
  std::int64_t bytes = 0;
  for (int parts = schedule.group / shuffling_threads(); parts > 1; parts /= kRadix)
    bytes += arrays(parts) * (across() ? 1 : schedule.unroll);
  return bytes;
}

}  // namespace warpfold
