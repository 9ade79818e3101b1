#pragma once

#include "schedule/tiled/geometry.hpp"
#include "schedule/work.hpp"
#include "space/knob.hpp"

// The tiled family for a stage with no reduction, whose output is contiguous along one dim, n, and
// whose inputs are contiguous along another, m. A tile is read along m and written along n.
namespace warpfold {

// docs/schedules.md says what each knob means.
struct TransposeSchedule {
  enum class Stream { none, loads, stores, both };
  int vector = 1;
  int tile_m = 1;
  int tile_n = 1;
  int block_m = 1;
  int block_n = 1;
  Stream stream = Stream::none;
  TiledSchedule::Staging staging = TiledSchedule::Staging::none;
};

const std::vector<Knob>& transpose_knobs();

struct TransposeProfile {
  const Stage& stage;
  const Target& target;
  int m = 0;
  int n = 0;
  std::vector<int> batch;       // The other dims.
  std::vector<NodeId> crossed;  // The loads that are contiguous along m.
  int element_bytes = 1;        // Of the widest of them.

  std::int64_t size_m() const { return stage.problem.dims[m].size; }
  std::int64_t size_n() const { return stage.problem.dims[n].size; }
  Advantage advantage() const;
};

std::optional<TransposeProfile> find_transpose(const Stage& stage, const Target& target);

struct TransposeGeometry {
  const TransposeProfile& profile;
  TransposeSchedule schedule;

  int threads() const { return profile.target.is_gpu() ? schedule.block_m * schedule.block_n : 1; }
  // The elements that a block takes along each dim.
  std::int64_t span_m() const {
    return std::int64_t{schedule.block_m} * schedule.tile_m * schedule.vector;
  }
  std::int64_t span_n() const {
    return std::int64_t{schedule.block_n} * schedule.tile_n * schedule.vector;
  }
  std::int64_t blocks() const;
  bool stages_on_stack() const {
    return !profile.target.is_gpu() && schedule.staging != TiledSchedule::Staging::none;
  }
  // Of a row on the stack. The padding keeps rows from sharing a set of the cache.
  std::int64_t staged_pitch() const {
    return span_n() + std::max(kFullAlignment / profile.element_bytes, schedule.vector);
  }
  std::int64_t shared_bytes() const;  // An upper bound.
};

}  // namespace warpfold
