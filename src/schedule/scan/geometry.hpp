#pragma once

#include "schedule/work.hpp"
#include "space/knob.hpp"

// The scan family. A block walks along its rows, scans a piece at a time, and carries the total so
// far to the next. If several blocks split a row, an earlier kernel finds the total of each part.
namespace warpfold {

// docs/schedules.md says what each knob means.
struct ScanSchedule {
  enum class VectorAxis { reduced, kept };
  enum class Stream { none, loads, stores, both };
  VectorAxis vector_axis = VectorAxis::reduced;
  int vector = 1;
  int group = 1;
  int rows = 1;
  int unroll = 1;
  int splits = 1;
  Stream stream = Stream::none;
};

const std::vector<Knob>& scan_knobs();

struct ScanProfile {
  ScanProfile(const Stage& of, const Target& on);

  const Stage& stage;
  const Target& target;
  std::vector<NodeId> nodes;  // All that the outputs need.
  std::vector<NodeId> scans;  // None of them needs another.
  int element_bytes = 1;      // Of the dominant tensor.
  int state_bytes = 0;        // Of one value of each scan.

  // The size of the last of the dims, or 1.
  std::int64_t inner_size(const std::vector<int>& dims) const;
};

struct ScanGeometry {
  // The most partial results that a thread reads from shared memory between two barriers.
  static constexpr int kRadix = 8;

  const ScanProfile& profile;
  ScanSchedule schedule;

  // Whether neighbouring lanes and threads have neighbouring rows.
  bool across() const { return schedule.vector_axis == ScanSchedule::VectorAxis::kept; }
  int row_lanes() const { return across() ? schedule.vector : 1; }
  int step_lanes() const { return across() ? 1 : schedule.vector; }
  int threads() const { return profile.target.is_gpu() ? schedule.group * schedule.rows : 1; }
  // The difference in thread index between neighbouring threads of a row.
  int thread_stride() const { return across() ? schedule.rows : 1; }
  // How many of a row's threads exchange values by shuffles. 1 if none do.
  int shuffling_threads() const;

  // What a block takes along the last kept dim, and how many steps it scans in one iteration.
  std::int64_t block_rows() const { return std::int64_t{schedule.rows} * row_lanes(); }
  std::int64_t steps_at_once() const { return std::int64_t{schedule.group} * schedule.unroll; }

  std::int64_t steps() const;         // Of a whole row.
  std::int64_t row_blocks() const;    // The blocks, if no row is split.
  std::int64_t shared_bytes() const;  // An upper bound.
};

}  // namespace warpfold
