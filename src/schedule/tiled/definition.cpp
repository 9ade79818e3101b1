#include "schedule/tiled/definition.hpp"

#include "base/numbers.hpp"
#include "schedule/family.hpp"
#include "schedule/tiled/cost_estimate.hpp"

namespace warpfold {
namespace {

using TiledRules = SpaceBuilder<TiledGeometry>;
using Staging = TiledSchedule::Staging;

// These bound the size of the unrolled code.
constexpr int kMostTileVectors = 64;
constexpr int kMostTiledLanes = 16;
constexpr int kMostTiledUnroll = 8;
constexpr int kMostTiledTerms = 1 << 13;
constexpr int kMostTiledSplits = 256;
constexpr int kMostTiledPrefetch = 64;

// The terms in one iteration of the innermost loop, in vectors on the CPU.
std::int64_t unrolled_terms(const TiledGeometry& g) {
  const TiledSchedule& s = g.schedule;
  const std::int64_t terms = g.tile_span(0) * g.tile_span(1) * g.step_elements() * s.unroll;
  return g.profile.target.is_gpu() ? terms : terms / s.vector / (g.multiplies_bytes() ? 2 : 1);
}

std::int64_t vector_axis(const TiledGeometry& g) {
  const TiledProfile& p = g.profile;
  if (g.multiplies_bytes())
    return p.stage.size(p.unrolled) *
           (p.unrolls_vector_dim() ? 1 : p.stage.problem.dims[p.vector_dim].size) / 4;
  return g.along_k() ? p.stage.problem.dims[p.vector_dim].size : p.sides[g.along(0) ? 0 : 1].size;
}

// Whether each lane of the side's vectors would be a load of its own.
bool is_strided(const TiledGeometry& g, int side) {
  const TileSide& own = g.profile.sides[side];
  return g.along_k() ? !own.contiguous_along_k : g.along(side) && !own.contiguous_along_dim;
}

// Whether staging the side saves nothing but, at most, a few cache misses.
bool gains_nothing_from_staging(const TiledGeometry& g, int side) {
  const TiledProfile& p = g.profile;
  const TileSide& own = p.sides[side];
  if (own.operands.empty()) return true;
  if (is_strided(g, side)) return false;
  if (p.sides[1 - side].size <= g.tile_span(1 - side)) return true;
  return !p.target.is_gpu() && own.instructions == 0 && !g.along(side) && own.contiguous_along_k;
}

bool names_side(Staging staging, int side) { return (static_cast<int>(staging) >> side & 1) != 0; }

bool is_far_too_large(const TiledGeometry& g, int side) {
  return g.tiles(side) > 1 &&
         g.block_span(side) >= 2 * round_up(g.profile.sides[side].size, g.tile_span(side));
}

void add_tiled_limits(TiledRules& list) {
  const Target& target = list.profile().target;
  list.illegal("vector_along", "the stage has no m, so its vectors lie along k or n",
               WHEN(g.along(0) && !p.m().dim));
  list.illegal("vector", fmt::format("vector must be a power of two, up to {}", kMostTiledLanes),
               WHEN(!is_power_of_two(s.vector) || s.vector > kMostTiledLanes));
  list.illegal(
      "products",
      "products=bytes needs the CPU, vectors along k, and sums of products of 8-bit integers",
      WHEN(g.multiplies_bytes() && (p.byte_products.empty() || !g.along_k())));
  list.illegal("vector",
               "with products=bytes, vector is at least 2, and four times it must divide the terms "
               "that share a scale",
               WHEN(g.multiplies_bytes() &&
                    (s.vector < 2 || g.k_lanes() < 2 || g.step_elements() % (4 * s.vector) != 0)));
  list.illegal("group", "group must be a power of two, and 1 on the CPU",
               WHEN(!is_power_of_two(s.group) || s.group > p.target.max_threads));
  list.illegal("tile_n", fmt::format("tile_m times tile_n is at most {}", kMostTileVectors),
               WHEN(std::int64_t{s.tile_m} * s.tile_n > kMostTileVectors));
  list.illegal(
      "block_n",
      fmt::format("a block has at most {} threads, which is group times block_m times block_n",
                  target.max_threads),
      WHEN(p.target.is_gpu() &&
           std::int64_t{s.group} * s.block_m * s.block_n > p.target.max_threads));
  list.illegal("block_n", "a block has at most 2^20 tiles",
               WHEN(std::int64_t{s.block_m} * s.block_n > 1 << 20));
  list.illegal("block_k", "staging needs a block_k",
               WHEN(s.block_k == 0 && s.staging != Staging::none));
  list.illegal(
      "block_k",
      fmt::format("a block has at most {} bytes of shared memory", target.max_shared_bytes),
      WHEN(g.shared_bytes() > p.target.max_shared_bytes));
  list.illegal("splits", fmt::format("splits must be a power of two, up to {}", kMostTiledSplits),
               WHEN(!is_power_of_two(s.splits) || s.splits > kMostTiledSplits));
  list.illegal("unroll", fmt::format("unroll must be a power of two, up to {}", kMostTiledUnroll),
               WHEN(!is_power_of_two(s.unroll) || s.unroll > kMostTiledUnroll));
  list.illegal("unroll", "unroll is at most a thread's steps in one block_k",
               WHEN(s.block_k > 0 && s.unroll * s.group > g.chunk_steps()));
  list.illegal("unroll", fmt::format("the innermost loop has at most {} terms", kMostTiledTerms),
               WHEN(unrolled_terms(g) > kMostTiledTerms));
  list.illegal("prefetch", fmt::format("prefetch is at most {} KiB", kMostTiledPrefetch),
               WHEN(s.prefetch > kMostTiledPrefetch));

  list.no_effect("block_k", "on a GPU without staging",
                 WHEN(p.target.is_gpu() && s.staging == Staging::none));
  list.no_effect("prefetch", "unless the CPU reads n's operands along k or n",
                 WHEN(p.target.is_gpu() || (p.streamed.empty() && p.across.empty())));
}

void add_tiled_waste(TiledRules& list) {
  list.wasteful("vector_along", "memory runs along the other axis",
                WHEN(g.along_k() ? !p.n().contiguous_along_k && p.n().contiguous_along_dim
                                 : !p.m().dim && p.n().contiguous_along_k));
  list.wasteful("vector", "the vector is wider than its axis",
                WHEN(s.vector > 1 && s.vector >= 2 * vector_axis(g)));
  list.wasteful("tile_m", "the tile is larger than the problem",
                WHEN(g.tile_span(0) >= p.m().size + g.lanes(0)));
  list.wasteful("tile_n", "the tile is larger than the problem",
                WHEN(g.tile_span(1) >= p.n().size + g.lanes(1)));
  list.wasteful(
      "tile_n", "so small a tile would leave the arithmetic units idle",
      WHEN(s.tile_m * s.tile_n * p.accumulators < 4 && std::min(p.m().size, p.n().size) >= 32));
  list.wasteful("staging", "staging would gain nothing",
                WHEN((names_side(s.staging, 0) && gains_nothing_from_staging(g, 0)) ||
                     (names_side(s.staging, 1) && gains_nothing_from_staging(g, 1))));
  list.wasteful("staging", "an operand's lanes are not neighbours in memory, so it needs staging",
                WHEN(s.vector > 1 &&
                     ((is_strided(g, 0) && !g.stages(0)) || (is_strided(g, 1) && !g.stages(1)))));
  list.wasteful("block_m", "most of a block's tiles would not exist", WHEN(is_far_too_large(g, 0)));
  list.wasteful(
      "block_m", "blocks so short along m would read n's operands many times",
      WHEN(g.block_span(0) < std::min<std::int64_t>(p.m().size, p.target.is_gpu() ? 8 : 32)));
  list.wasteful("block_n", "most of a block's tiles would not exist", WHEN(is_far_too_large(g, 1)));
  list.wasteful("block_k", "block_k is far longer than k, or shorter than a step",
                WHEN(s.block_k > 0 && (s.block_k < g.step_elements() * s.group ||
                                       (g.chunk_steps() >= 2 * g.steps() && s.block_k > 128))));
  list.wasteful(
      "splits", "most blocks of a tile would have no work",
      WHEN(s.splits > 1 && s.splits * std::max(g.chunk_steps(), 4 * s.group) > g.steps()));
  list.wasteful("splits", "there are blocks enough without splits",
                WHEN(s.splits > 1 && g.blocks() > (p.target.is_gpu() ? 8L : 2L) * p.target.units));
  list.wasteful("unroll", "unroll is more than a thread's steps, or than the loop needs",
                WHEN(s.unroll > 1 && (std::int64_t{s.unroll} * s.group > g.split_steps() ||
                                      unrolled_terms(g) > (p.target.is_gpu() ? 512 : 64))));
}

void add_tiled_cpu_waste(TiledRules& list) {
  list.wasteful("products", "bytes can be multiplied four times as fast",
                WHEN(!g.multiplies_bytes() && g.along_k() && !p.byte_products.empty() &&
                     (!p.unrolls_vector_dim() || p.stage.size(p.unrolled) % 32 == 0)));
  list.wasteful(
      "vector", "the vector would leave most of a register empty",
      WHEN(s.vector * p.compute_bytes < p.target.vector_bytes && s.vector < vector_axis(g)));
  list.wasteful("staging", "the registers would spill",
                WHEN(g.registers() > p.target.max_registers));
  list.wasteful("staging", "the CPU would widen or unpack single elements, so they need staging",
                WHEN(!g.along_k() && !g.stages(g.along(0) ? 1 : 0) &&
                     p.sides[g.along(0) ? 1 : 0].instructions > 0 &&
                     !gains_nothing_from_staging(g, g.along(0) ? 1 : 0)));
  list.wasteful("block_k", "one chunk would hold all of k",
                WHEN(s.block_k > 0 && s.staging == Staging::none && g.chunk_steps() >= g.steps()));
}

void add_tiled_gpu_waste(TiledRules& list) {
  list.wasteful("tile_m",
                "m is so short that one tile should take it all, and load n's operands once",
                WHEN(p.m().size <= 8 && g.tile_span(0) < p.m().size));
  list.wasteful("vector", "the vector is wider than a load, or needlessly narrow",
                WHEN(g.along_k() ? s.vector * p.element_bytes > p.target.vector_bytes ||
                                       (4 * s.vector * p.element_bytes <= p.target.vector_bytes &&
                                        s.vector < vector_axis(g))
                                 : s.vector > 4));
  list.wasteful("group", "threads share a tile only with vectors along k, and if each has work",
                WHEN(s.group > 1 && (!g.along_k() || s.group >= 2 * g.steps())));
  list.wasteful(
      "group", "a warp's threads would not read neighbouring memory",
      WHEN(g.along_k() && s.group < std::min<std::int64_t>({8, g.steps(), p.target.warp})));
  list.wasteful("block_n", "the block is not a whole warp, or is needlessly large",
                WHEN(g.threads() < p.target.warp || g.threads() > 8 * p.target.warp));
  list.wasteful("block_k", "a thread would stage too much at once",
                WHEN(std::max(g.stages(0) ? g.staged_elements(0) : 0,
                              g.stages(1) ? g.staged_elements(1) : 0) > 96L * g.threads()));
  list.wasteful("unroll", "the registers would spill",
                WHEN(g.registers() > register_limit(p.target, g.threads())));
}

}  // namespace

SpaceDefinition define_tiled_space(const std::shared_ptr<const TiledProfile>& profile) {
  TiledRules list(profile, tiled_knobs());
  const Target& target = profile->target;
  const bool gpu = target.is_gpu();
  list.domain("vector") =
      powers_of_two(target.vector_bytes / (gpu ? profile->element_bytes : profile->compute_bytes));
  list.domain("group") = powers_of_two(gpu ? 2 * target.warp : 1);
  list.domain("tile_m") = {1, 2, 3, 4, 5, 6, 7, 8};
  list.domain("tile_n") = gpu ? powers_of_two(8) : std::vector{1, 2, 3, 4, 6, 8, 12};
  if (gpu && profile->m().size > 8) list.domain("tile_m") = powers_of_two(8);
  list.domain("block_m") = powers_of_two(gpu ? 32 : 64);
  list.domain("block_n") = gpu ? powers_of_two(64) : std::vector{1, 4, 16, 32, 64, 128};
  list.domain("block_k") = gpu ? std::vector{0, 16, 32, 256, 1024}
                               : std::vector{0, 128, 256, 512, 1024, 2048, 4096, 8192};
  if (!gpu && !profile->across.empty()) list.domain("block_k") = {0, 8, 16, 32, 64, 128, 256, 1024};
  list.domain("splits") = powers_of_two(gpu ? 32 : 16);
  list.domain("unroll") = powers_of_two(4);
  list.domain("prefetch") = gpu ? std::vector{0} : std::vector{0, 8, 32};
  add_tiled_limits(list);
  add_tiled_waste(list);
  (gpu ? add_tiled_gpu_waste : add_tiled_cpu_waste)(list);
  list.definition.cost =
      list.of_geometry([](const TiledGeometry& g) { return tiled_work(g).cost(g.profile.target); });
  list.definition.features =
      list.of_geometry([](const TiledGeometry& g) { return tiled_work(g).named(); });
  return std::move(list.definition);
}

}  // namespace warpfold
