#pragma once

#include <cstdint>
#include <vector>

#include "schedule/rowwise/schedule.hpp"
#include "schedule/stage.hpp"
#include "target/target.hpp"

// The quantities that follow from a stage, a target and a schedule: how many threads and blocks
// there are, how much of a row each thread takes, and how much memory that needs. The rules, the
// cost estimate and lowering all read them from here, so they agree.
namespace warpfold {

// A segment is a row of variable length, as in CSR. It is split over blocks only into pieces of at
// least this many iterations per thread. Most segments then stay whole, and only the few huge ones
// are split.
inline constexpr int kLeastSegmentIterations = 32;

// The sizes and properties of a stage on a target that no schedule changes.
struct StageProfile {
  StageProfile(const Stage& of, const Target& on);

  const Stage& stage;
  const Target& target;
  std::int64_t rows;
  std::int64_t length;  // Of a row, in elements. For segments, the mean.
  bool dynamic_rows;
  bool dynamic_length;
  int element_bytes;          // Of the dominant tensor: the one that moves most bytes.
  int compute_bytes = 4;      // Of the widest type that arithmetic is done in.
  int streamed_inputs = 0;    // Bytes read for each element of a row.
  int streamed_outputs = 0;   // Bytes written for each element of a row.
  int accumulator_bytes = 0;  // An upper bound on the state of all of one row's reductions.
  int accumulator_parts = 0;  // The number of values in that state.
  int transcendentals = 0;    // Calls of exp, log, sqrt, rsqrt and tanh per element.
  bool uses_f64 = false;

  // The dominant tensor's absolute strides along the innermost kept (not reduced) and reduced dims,
  // or 0 if there is no such dim.
  std::int64_t kept_stride;
  std::int64_t reduced_stride;

  // The values that keep=shared saves for later sweeps along the row, with passes=separate and with
  // passes=online. A GPU saves the loaded
  // inputs. The CPU's caches hold those anyway, so it saves the costly values computed from them.
  std::vector<NodeId> carried[2];

  // The loads that only the last of several sweeps needs, such as weights. Indexed likewise.
  std::vector<NodeId> late_loads[2];
};

// The type in which a carried value is held between sweeps. A load keeps its type in memory.
DType carried_type(const Stage& stage, NodeId node);

// How a schedule maps a stage onto threads.
//
// A tile is the unit across rows: one row or, with vector_axis=kept, a vector of neighbouring rows.
// A step is the unit along a row: one element or, with vector_axis=reduced, a vector of them.
struct Geometry {
  const StageProfile& profile;
  Schedule schedule;

  int row_lanes() const;   // Rows in a tile.
  int step_lanes() const;  // Elements of a row in a step.
  int threads() const;     // In a block.

  // Neighbouring threads take neighbouring tiles, rather than neighbouring steps of one row.
  bool rows_fastest() const;

  // Whether rows are so short that the per-row outputs, stored as vectors, are much of the traffic.
  bool has_bulky_row_outputs() const;

  // Whether each CPU thread reads one contiguous part of the input, with an accumulator for every
  // row, as in a column sum with reduce=grid.
  bool reads_slabs() const;

  // How many of a row's threads share a warp.
  int row_threads_in_warp() const;

  // How many partial results per row each block of a cluster sends to the others. If a row has
  // enough threads in a warp to send to every block, each warp sends its own, which saves a
  // barrier.
  int cluster_parts() const;

  std::vector<int> tile_dims() const;  // The kept dims that number the tiles, outermost first.
  std::int64_t tiles() const;
  std::int64_t steps() const;  // Per row. A segment is taken to have twice the mean length.
  std::int64_t steps_per_thread() const;
  std::int64_t blocks() const;     // Before the knob `waves` caps the grid.
  std::int64_t block_cap() const;  // The most blocks that one launch may have.

  const std::vector<Sweep>& sweeps() const;
  const std::vector<NodeId>& carried() const;
  const std::vector<NodeId>& late_loads() const;

  // Whether the late loads can be issued before the last cross-thread reduction.
  bool can_preload() const;
  bool preloads() const { return schedule.preload == Preload::weights && can_preload(); }

  // The effective value of `keep`: reload, if there is nothing to keep between sweeps.
  Keep keep() const;

  // How large a symbolic dim may grow before the row no longer fits in registers or shared memory.
  std::int64_t capacity(int dim) const;

  std::int64_t shared_bytes() const;     // An upper bound, per block.
  std::int64_t registers() const;        // An estimate, per thread, in 32-bit words.
  std::int64_t resident_blocks() const;  // An estimate, per multiprocessor.
};

}  // namespace warpfold
