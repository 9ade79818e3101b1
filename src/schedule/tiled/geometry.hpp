#pragma once

#include "schedule/tiled/profile.hpp"
#include "space/knob.hpp"

// The knobs of a tiled reduction, and the sizes that follow from them. A `side` is 0 for m, and 1
// for n.
namespace warpfold {

// docs/schedules.md says what each knob means.
struct TiledSchedule {
  enum class Along { k, m, n };
  enum class Staging { none, m, n, both };
  enum class Products { single, bytes };
  Along vector_along = Along::k;
  Products products = Products::single;
  int vector = 1;
  int group = 1;
  int tile_m = 1;
  int tile_n = 1;
  Staging staging = Staging::none;
  int block_m = 1;
  int block_n = 1;
  int block_k = 0;
  int splits = 1;
  int unroll = 1;
  int prefetch = 0;
};

const std::vector<Knob>& tiled_knobs();

struct TiledGeometry {
  const TiledProfile& profile;
  TiledSchedule schedule;

  int threads() const;
  bool along_k() const { return schedule.vector_along == TiledSchedule::Along::k; }
  bool along(int side) const { return static_cast<int>(schedule.vector_along) == side + 1; }
  // The side that the vectors of results lie along.
  int result_side() const {
    const bool has_lanes = along_k() && !profile.target.is_gpu();
    return along(0) || (has_lanes && profile.m().is_stored_in_order) ? 0 : 1;
  }
  bool stages(int side) const;
  bool multiplies_bytes() const { return schedule.products == TiledSchedule::Products::bytes; }

  // The elements of k that one load takes. Four bytes go into each lane of a sum.
  int k_lanes() const;
  // With products=bytes: how many steps' pieces fit a vector together.
  int steps_in_vector() const { return multiplies_bytes() ? 4 * schedule.vector / k_lanes() : 1; }
  DType staged_type(NodeId operand) const;

  int lanes(int side) const { return along(side) ? schedule.vector : 1; }
  int tile(int side) const { return side == 0 ? schedule.tile_m : schedule.tile_n; }  // In vectors.
  int tiles(int side) const {
    return side == 0 ? schedule.block_m : schedule.block_n;
  }  // Of a block.
  std::int64_t tile_span(int side) const { return std::int64_t{tile(side)} * lanes(side); }
  std::int64_t block_span(int side) const { return tile_span(side) * tiles(side); }
  std::int64_t blocks_along(int side) const;
  std::int64_t blocks() const;

  int step_elements() const;  // Including the lanes that pad a ragged vector.
  std::int64_t steps() const;
  std::int64_t split_steps() const;  // Of one split.

  // A chunk is the steps that are staged at once, or that one tile takes before the next tile does.
  // With no chunks this is 0.
  int chunk_steps() const;
  // The CPU totals this many chunks before it adds them to the earlier ones, which keeps the chain
  // of roundings as short as with long chunks.
  int chunks_in_run() const;

  // How many elements of the side one staging holds. The CPU stages n a tile at a time, which keeps
  // that in the first-level cache.
  std::int64_t staged_span(int side) const;
  // The elements between two steps of one staged row. A GPU pads them to spread over the banks.
  int staged_step_pitch() const;
  std::int64_t staged_row_pitch() const;
  std::int64_t staged_elements(int side) const;  // Of each operand.

  std::int64_t shared_bytes() const;  // An upper bound.
  std::int64_t registers() const;     // An estimate, in 32-bit words.
};

}  // namespace warpfold
