#include "schedule/tiled/geometry.hpp"

#include <algorithm>
#include <bit>

#include "base/numbers.hpp"

namespace warpfold {

const std::vector<Knob>& tiled_knobs() {
  static const std::vector<Knob> knobs = {{"vector_along", {"k", "m", "n"}},
                                          {"products", {"single", "bytes"}},
                                          {.name = "vector", .least = 1},
                                          {.name = "group", .least = 1},
                                          {.name = "tile_m", .least = 1},
                                          {.name = "tile_n", .least = 1},
                                          {"staging", {"none", "m", "n", "both"}},
                                          {.name = "block_m", .least = 1},
                                          {.name = "block_n", .least = 1},
                                          {"block_k"},
                                          {.name = "splits", .least = 1},
                                          {.name = "unroll", .least = 1},
                                          {"prefetch"}};
  return knobs;
}

int TiledGeometry::threads() const {
  return profile.target.is_gpu() ? schedule.group * schedule.block_m * schedule.block_n : 1;
}

bool TiledGeometry::stages(int side) const {
  return (static_cast<int>(schedule.staging) >> side & 1) != 0 &&
         !profile.sides[side].operands.empty();
}

int TiledGeometry::k_lanes() const {
  if (!multiplies_bytes()) return schedule.vector;
  const auto axis = static_cast<std::uint64_t>(profile.stage.problem.dims[profile.vector_dim].size);
  return static_cast<int>(std::min<std::uint64_t>(
      4UL * schedule.vector, profile.unrolls_vector_dim() ? std::bit_ceil(axis) : ~0UL));
}

DType TiledGeometry::staged_type(NodeId operand) const {
  for (const ByteProduct& product : profile.byte_products) {
    for (const int k : {0, 1}) {
      if (multiplies_bytes() && product.factors[k] == operand)
        return product.ranges[k].fits(DType::i8) ? DType::i8 : DType::u8;
    }
  }
  return profile.stage.types[operand].result;
}

std::int64_t TiledGeometry::blocks_along(int side) const {
  return ceil_div(profile.sides[side].size, block_span(side));
}

std::int64_t TiledGeometry::blocks() const {
  return profile.stage.size(profile.batch) * blocks_along(0) * blocks_along(1) * schedule.splits;
}

int TiledGeometry::step_elements() const {
  const std::int64_t vectors = profile.unrolls_vector_dim()
                                   ? count_vectors(profile.stage, profile.unrolled, k_lanes())
                                   : profile.stage.size(profile.unrolled);
  return static_cast<int>(vectors) * k_lanes();
}

std::int64_t TiledGeometry::steps() const {
  return count_vectors(profile.stage, profile.looped, profile.unrolls_vector_dim() ? 1 : k_lanes());
}

std::int64_t TiledGeometry::split_steps() const { return ceil_div(steps(), schedule.splits); }

int TiledGeometry::chunk_steps() const {
  if (schedule.block_k == 0) return 0;
  return std::max(
      static_cast<int>(std::bit_floor(static_cast<unsigned>(schedule.block_k / step_elements()))),
      schedule.group);
}

int TiledGeometry::chunks_in_run() const {
  constexpr int kLeastChunkTerms = 64, kRunTerms = 256;
  const int terms = chunk_steps() * step_elements();
  return terms > 0 && terms < kLeastChunkTerms ? kRunTerms / terms : 1;
}

std::int64_t TiledGeometry::staged_span(int side) const {
  return side == 1 && !profile.target.is_gpu() ? tile_span(side) : block_span(side);
}

int TiledGeometry::staged_step_pitch() const {
  constexpr int kWordsInLoad = 4;
  const bool pads = profile.target.is_gpu() && schedule.group > 1 && step_elements() > kWordsInLoad;
  return step_elements() + (pads ? kWordsInLoad : 0);
}

std::int64_t TiledGeometry::staged_row_pitch() const {
  return round_up(chunk_steps(), steps_in_vector()) * staged_step_pitch() +
         std::int64_t{k_lanes()} * steps_in_vector();
}

std::int64_t TiledGeometry::staged_elements(int side) const {
  // A vector of padding keeps rows a power of two apart from sharing a bank, or a set of the cache.
  if (along(side)) {
    const int padding = profile.target.is_gpu() ? schedule.vector : 0;
    return (staged_span(side) + padding) * chunk_steps() * step_elements();
  }
  return staged_span(side) * staged_row_pitch();
}

std::int64_t TiledGeometry::shared_bytes() const {
  std::int64_t bytes = 0;
  for (const int side : {0, 1}) {
    const TileSide& own = profile.sides[side];
    if (stages(side))
      bytes += staged_elements(side) * own.staged_bytes + std::ssize(own.operands) * kFullAlignment;
  }
  const std::int64_t tile_vectors = std::int64_t{schedule.tile_m} * schedule.tile_n;
  const Target& target = profile.target;
  if (!target.is_gpu()) {
    // The tiles' partial results wait on the stack for the next chunk.
    const std::int64_t vectors =
        chunk_steps() > 0 ? tile_vectors * schedule.block_m * schedule.block_n : 0;
    // For each term of several steps, what byte_term computes from a row alone.
    for (const ByteProduct& product : profile.byte_products) {
      if (!stages(0) || steps_in_vector() == 1) break;
      const std::int64_t terms = block_span(0) * ceil_div(chunk_steps(), steps_in_vector());
      bytes += (1 + std::ssize(product.scales)) *
               (terms * schedule.vector * profile.compute_bytes + kFullAlignment);
    }
    return bytes + (vectors * schedule.vector * profile.accumulator_bytes +
                    std::int64_t{profile.accumulators} * kFullAlignment) *
                       (chunks_in_run() > 1 ? 2 : 1);
  }
  const bool shuffles = can_shuffle(target, threads());
  if (schedule.group <= (shuffles ? target.warp : 1)) return bytes;
  const std::int64_t places = shuffles ? threads() / target.warp : threads();
  return bytes + tile_vectors * (places * lanes(0) * lanes(1) * profile.accumulator_bytes +
                                 std::int64_t{profile.accumulators} * kFullAlignment);
}

std::int64_t TiledGeometry::registers() const {
  const TiledSchedule& s = schedule;
  const std::int64_t words = profile.compute_bytes / 4;
  const std::int64_t sums = std::int64_t{s.tile_m} * s.tile_n * profile.accumulators;
  const auto operands = [&](int side) {
    return std::max<std::int64_t>(std::ssize(profile.sides[side].operands), 1);
  };
  if (!profile.target.is_gpu()) {
    // One side's operands are held while the other's pass by.
    const int held = along_k() ? (s.tile_m <= s.tile_n ? 0 : 1) : along(0) ? 0 : 1;
    // A term of several instructions needs a register, and leaves its sum there. The sums then move
    // from register to register, which takes one more.
    const std::int64_t spare =
        operands(1 - held) + (multiplies_bytes()                            ? 4
                              : profile.instructions > profile.accumulators ? 2
                                                                            : 0);
    // Unpacking needs constants, and a scale for each row.
    const bool unpacks = !stages(1) && !multiplies_bytes() && profile.n().instructions > 2;
    return (sums + tile(held) * operands(held) + spare + (unpacks ? 2 + s.tile_n : 0)) * words *
           s.vector;
  }
  constexpr std::int64_t kAddresses = 24;
  // Long sums have a second set of accumulators.
  const std::int64_t state = 2 * sums * lanes(0) * lanes(1) * words;
  std::int64_t loaded = 0;
  for (const int side : {0, 1}) {
    const std::int64_t bytes =
        std::int64_t{tile(side)} * s.vector * std::max(profile.sides[side].loaded_bytes, 2);
    loaded += stages(side) ? tile_span(side) * words : side == 0 ? bytes / 4 : bytes * s.unroll / 4;
  }
  return kAddresses + state + loaded;
}

}  // namespace warpfold
