#include "schedule/transpose/definition.hpp"

#include <cmath>

#include "schedule/family.hpp"
#include "schedule/roofline.hpp"

namespace warpfold {
namespace {

using Stream = TransposeSchedule::Stream;

// The vectors of a thread's tile. It bounds the size of the unrolled code.
constexpr int kMostTransposedVectors = 128;
constexpr int kMostTransposedLanes = 16;

Roofline transpose_work(const TransposeGeometry& g) {
  const TransposeProfile& p = g.profile;
  const TransposeSchedule& s = g.schedule;
  const bool gpu = p.target.is_gpu();
  const auto blocks = static_cast<double>(g.blocks());
  const double elements = blocks * static_cast<double>(g.span_m() * g.span_n());
  const double vectors = static_cast<double>(s.tile_m) * s.tile_n * s.vector;
  Roofline work{.least_bytes = static_cast<double>(p.stage.problem.bytes()),
                .cycles = gpu ? elements * (2 + 6.0 / s.vector) / 64
                              : elements / s.vector * (2 + std::log2(s.vector)),
                .blocks = blocks,
                .threads = g.threads(),
                .registers = 24 + vectors * s.vector * p.element_bytes / 4,
                .shared_bytes = static_cast<double>(g.shared_bytes()),
                .bytes_in_flight = vectors * s.vector * p.element_bytes,
                .prefetches = true};
  // Each visit should use whole cache lines, and the CPU's prefetcher needs long runs.
  const auto waste = [&](double run, double line) {
    return std::max(1.0, line / (run * p.element_bytes));
  };
  constexpr double kBestRun = 64;  // Of the CPU's stores, in elements.
  const auto read = static_cast<double>(g.span_m());
  const auto written = static_cast<double>(
      gpu || g.stages_on_stack() ? g.span_n() : std::int64_t{s.tile_n} * s.vector);
  const bool is_whole_lines = p.size_n() * p.element_bytes % kFullAlignment == 0;
  const bool should_stream = !gpu && is_whole_lines && !p.stage.is_dynamic({p.n}) &&
                             p.stage.problem.bytes() > p.target.cache_bytes / 8;
  work.bytes =
      work.least_bytes / 2 *
      (gpu ? waste(read, 128) + waste(written, 128)
           : 1 + 0.1 * waste(read, 2048) + 0.9 * waste(written, kFullAlignment) +
                 0.1 * waste(written, kBestRun * p.element_bytes) + 0.02 * s.tile_m * s.tile_n) *
      ((s.stream == Stream::stores) == should_stream ? 1 : 1.3);
  // A staged block should stay in the second-level cache. Narrow elements gain nothing from it.
  if (g.stages_on_stack())
    work.bytes *= (p.element_bytes < 4 ? 1.3 : 1) * (1 + 0.1 * work.shared_bytes / (256 << 10));
  return work;
}

}  // namespace

SpaceDefinition define_transpose_space(const std::shared_ptr<const TransposeProfile>& profile) {
  SpaceBuilder<TransposeGeometry> list(profile, transpose_knobs());
  const Target& target = profile->target;
  const bool gpu = target.is_gpu();
  list.domain("vector") = powers_of_two(
      std::min(target.vector_bytes / std::max(profile->element_bytes, 2), kMostTransposedLanes));
  list.domain("tile_m") = powers_of_two(gpu ? 4 : 2);
  list.domain("tile_n") = powers_of_two(gpu ? 4 : 8);
  list.domain("block_m") = gpu ? powers_of_two(32) : std::vector{1, 4, 16, 32, 64, 128, 256};
  list.domain("block_n") = gpu ? powers_of_two(32) : std::vector{1, 2, 8, 16, 32};
  list.domain("stream") = {static_cast<int>(Stream::none), static_cast<int>(Stream::stores)};
  list.domain("staging") = {static_cast<int>(TiledSchedule::Staging::none),
                            static_cast<int>(TiledSchedule::Staging::both)};

  list.illegal("vector",
               fmt::format("vector must be a power of two, up to {}", kMostTransposedLanes),
               WHEN(!is_power_of_two(s.vector) || s.vector > kMostTransposedLanes));
  list.illegal(
      "tile_n",
      fmt::format("tile_m times tile_n times vector is at most {}", kMostTransposedVectors),
      WHEN(std::int64_t{s.tile_m} * s.tile_n * s.vector > kMostTransposedVectors));
  list.illegal(
      "block_n",
      fmt::format("a block has at most {} threads, which is block_m times block_n",
                  target.max_threads),
      WHEN(p.target.is_gpu() && std::int64_t{s.block_m} * s.block_n > p.target.max_threads));
  list.illegal(
      "block_n",
      fmt::format("a block has at most {} bytes of shared memory", target.max_shared_bytes),
      WHEN(g.shared_bytes() > p.target.max_shared_bytes));
  list.no_effect("stream", "on this target", WHEN(!p.target.cache_hints));
  list.no_effect("staging", "on a GPU, which always stages", WHEN(p.target.is_gpu()));

  list.wasteful("vector", "the vector is wider than its axis",
                WHEN(s.vector > 1 && s.vector >= 2 * std::min(p.size_m(), p.size_n())));
  list.wasteful(
      "vector", "the vector would leave most of a register empty",
      WHEN(!p.target.is_gpu() && s.vector < 4 && s.vector < std::min(p.size_m(), p.size_n())));
  list.wasteful("tile_n", "the registers would spill",
                WHEN(p.target.is_gpu() && s.tile_m * s.tile_n * s.vector * s.vector > 64));
  list.wasteful("staging", "staging is for streaming stores, and has no use for larger tiles",
                WHEN(g.stages_on_stack() && (s.tile_m * s.tile_n > 1 || s.stream == Stream::none)));
  list.wasteful("block_m", "most of a block's tiles would not exist",
                WHEN(s.block_m * s.tile_m > 1 && g.span_m() >= 4 * p.size_m()));
  list.wasteful("block_n", "most of a block's tiles would not exist",
                WHEN(s.block_n * s.tile_n > 1 && g.span_n() >= 4 * p.size_n()));
  list.wasteful("block_n", "the block is not a whole warp", WHEN(g.threads() < p.target.warp));

  list.definition.cost = list.of_geometry(
      [](const TransposeGeometry& g) { return transpose_work(g).cost(g.profile.target); });
  list.definition.features =
      list.of_geometry([](const TransposeGeometry& g) { return transpose_work(g).named(); });
  return std::move(list.definition);
}

}  // namespace warpfold
