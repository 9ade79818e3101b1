#pragma once

#include <cstdint>
#include <vector>

#include "schedule/rowwise/schedule.hpp"
#include "schedule/stage.hpp"
#include "target/target.hpp"

namespace warpfold {

// A segment is split only into stretches of at least so many steps to a thread. Most segments are
// then left whole, and the splits serve the few huge ones.
inline constexpr int kLeastSegmentTurns = 32;

// What a stage needs on a target, whatever the schedule.
struct StageProfile {
  StageProfile(const Stage& of, const Target& on);

  const Stage& stage;
  const Target& target;
  std::int64_t rows;
  std::int64_t length;  // Of segments, the mean.
  bool dynamic_rows;
  bool dynamic_length;
  int element_bytes;        // Of the lead tensor.
  int compute_bytes = 4;    // Of the widest floating-point type that is computed in.
  int streamed_inputs = 0;  // Their bytes for one element of a row, as is the next.
  int streamed_outputs = 0;
  int accumulator_bytes = 0;  // Of all the reductions of one row, at most.
  int accumulator_parts = 0;
  int transcendentals = 0;
  bool uses_f64 = false;

  // The lead tensor's innermost strides, as magnitudes; 0 where there is no such dim.
  std::int64_t kept_stride;
  std::int64_t reduced_stride;

  // What keep=shared sets aside for later sweeps, by Passes: on a GPU the streamed inputs, and on
  // the CPU, whose caches hold those anyway, the costly values computed from them.
  std::vector<NodeId> carried[2];

  // The loads that only the last of several sweeps needs, such as weights and biases, by Passes.
  std::vector<NodeId> late_loads[2];
};

// The type in which a carried node waits.
DType carried_type(const Stage& stage, NodeId node);

// How a schedule lays a stage over threads. A tile is one row, or a vector's worth of neighbouring
// rows; a step is one element of a row, or a vector's worth.
struct Geometry {
  const StageProfile& profile;
  const Schedule& schedule;

  int row_lanes() const;
  int step_lanes() const;
  int threads() const;

  // Neighbouring threads take neighbouring tiles, rather than neighbouring steps of one row.
  bool rows_fastest() const;

  // Rows are so short that their own outputs, stored as vectors, are much of the traffic.
  bool has_bulky_row_outputs() const;

  // Each CPU thread sums a slab of whole lines of memory, and so reads straight on.
  bool reads_slabs() const;

  // How many of a row's threads share a warp.
  int members_in_warp() const;

  // How many partials of one row each block of a cluster sends to the others. Where a warp has a
  // lane for each block, each warp sends its own, which saves the block's barrier.
  int cluster_parts() const;

  std::vector<int> tile_dims() const;  // Outermost first.
  std::int64_t tiles() const;
  std::int64_t steps() const;  // In a row; for segments, in a fairly long one.
  std::int64_t steps_per_thread() const;
  std::int64_t blocks() const;     // Before `waves` caps them.
  std::int64_t block_cap() const;  // The most that one launch has.

  const std::vector<Sweep>& sweeps() const;
  const std::vector<NodeId>& carried() const;
  const std::vector<NodeId>& late_loads() const;

  bool can_preload() const;
  bool preloads() const { return schedule.preload == Preload::weights && can_preload(); }

  // What `keep` comes to: with one sweep there is nothing to keep.
  Keep keep() const;

  std::int64_t shared_bytes() const;     // At most.
  std::int64_t registers() const;        // A guess, in 32-bit words.
  std::int64_t resident_blocks() const;  // On one multiprocessor; a guess.
};

}  // namespace warpfold
