#include "schedule/nested/definition.hpp"

#include <cmath>

#include "base/numbers.hpp"
#include "schedule/family.hpp"
#include "schedule/roofline.hpp"

namespace warpfold {
namespace {

using NestedRules = SpaceBuilder<NestedGeometry>;

// These bound the size of the unrolled code.
constexpr int kMostNestedTile = 16;
constexpr int kMostNestedLanes = 16;
constexpr int kMostNestedSplits = 1024;
constexpr int kMostNestedPrefetch = 256;
// A sum's chain of additions between two rescalings.
constexpr int kMostPositionsAtOnce = 128;

std::int64_t swept_size(const NestedProfile& p) { return p.stage.size(p.swept); }

bool is_wider_than(const NestedProfile& p, int lanes) {
  const auto last = [&](const std::vector<int>& dims) {
    return p.stage.problem.dims[dims.back()].size;
  };
  const std::int64_t positions = p.is_transposed() && !p.target.is_gpu() ? last(p.swept) : 1;
  return lanes > 1 && lanes >= 2 * std::max({last(p.inner), last(p.width), positions});
}

// Whether tile_e counts elements of the width, whose vectors of positions are summed together.
bool tiles_elements(const NestedProfile& p) { return p.transposed_values && !p.target.is_gpu(); }

Roofline nested_work(const NestedGeometry& g) {
  constexpr double kSoftmaxInstructions = 22;
  const NestedProfile& p = g.profile;
  const NestedSchedule& s = g.schedule;
  const auto row_tiles = static_cast<double>(ceil_div(p.size_m(), s.tile_m));
  const auto slices = static_cast<double>(ceil_div(g.width_vectors(), g.block_vectors()));
  const auto heads = static_cast<double>(p.stage.size(p.batch));
  const auto blocks = static_cast<double>(g.blocks());
  const auto per_split = round_up(ceil_div(swept_size(p), s.splits), g.positions_at_once());
  const double visits = blocks * static_cast<double>(per_split);
  const double widen = p.element_bytes < 4 ? 1.5 : 0;
  const double partials =
      s.splits > 1 ? 2.0 * s.splits * heads *
                         static_cast<double>(p.size_m() * p.stage.size(p.width) * p.compute_bytes)
                   : 0;
  Roofline work{.least_bytes = heads * static_cast<double>(swept_size(p) * p.position_bytes()),
                .blocks = blocks,
                .threads = g.threads(),
                .launches = s.splits > 1 ? 2 : 1,
                .registers = static_cast<double>(g.registers()),
                .shared_bytes = static_cast<double>(g.shared_bytes()),
                .prefetches = s.prefetch > 0};
  // Other tiles of rows find some of their loads in the cache.
  work.bytes = work.least_bytes * (1 + 0.6 * (row_tiles * slices - 1)) + partials;
  if (p.target.is_gpu()) {
    const auto vectors = static_cast<double>(ceil_div(g.inner_vectors(), s.group) + s.tile_e);
    const double rescale = (kSoftmaxInstructions + s.tile_e * s.vector) / s.tile_t;
    const double join = (p.target.shuffles ? 5 : 20) * std::log2(s.group);
    const double each = vectors * (4 + s.vector * (s.tile_m + widen)) +
                        s.tile_m * (kSoftmaxInstructions + join + rescale);
    const double ending = 8.0 * s.tile_m * s.tile_e * s.vector * std::log2(2 * s.block_t);
    work.cycles = (visits * s.group * each + blocks * g.threads() * ending) / 128;
    work.bytes_in_flight = vectors * s.vector * p.element_bytes * s.tile_t;
    if (!p.transposed_dots || !p.transposed_values)
      work.bytes *= std::max(1.0, 64.0 / (s.group * s.vector * p.element_bytes));
    // In a transposed cache, each thread of a group loads from another line, a cycle each.
    const std::int64_t scattered = (p.transposed_dots ? p.stage.size(p.inner) : 0) +
                                   (p.transposed_values ? p.stage.size(p.width) : 0);
    work.cycles += visits * static_cast<double>(scattered * s.group) / p.target.warp;
    return work;
  }
  // The cycles for one vector of a tile: its FMAs, its loads, or the latency of its few chains.
  const auto tile_cycles = [&](double columns) {
    const double products = s.tile_m * columns;
    return std::max(
               {products / 2, (s.tile_m + columns) / 2, (products + widen * columns) / 3, 4.0}) +
           0.5;
  };
  const double dots = static_cast<double>(g.inner_vectors()) * tile_cycles(s.tile_t) / s.tile_t +
                      s.tile_m * (1 + 1.5 / s.tile_t) + 8.0 / s.tile_t;
  const double passes = static_cast<double>(ceil_div(g.width_vectors(), s.tile_e)) / slices;
  const double rescale =
      s.tile_m * (30 + 1.5 * static_cast<double>(g.width_vectors())) + 20 * passes;
  work.cycles = visits * (dots + passes * tile_cycles(s.tile_e) +
                          s.tile_m * kSoftmaxInstructions / 3 / s.vector +
                          rescale / static_cast<double>(g.positions_at_once()));
  // Short phases keep both the keys and the values streaming, and the values in the first-level
  // cache.
  const auto phase_bytes = static_cast<double>(g.positions_at_once() * p.position_bytes());
  if (!p.is_transposed()) {
    work.bytes *=
        1 + 0.06 * std::max(0.0, std::log2(phase_bytes / (16 << 10))) + 0.02 * (s.tile_t - 1);
  } else {  // A phase reads only a short run of each transposed row.
    work.bytes *= 1 + 64.0 / static_cast<double>(g.positions_at_once() * p.element_bytes);
  }
  work.cycles += 100.0 * s.prefetch;
  return work;
}

void add_nested_rules(NestedRules& list) {
  const Target& target = list.profile().target;
  list.illegal("vector", fmt::format("{} has no f64", target.spelling()),
               WHEN(p.compute_bytes > 4 && !p.target.has_f64));
  list.illegal("vector", fmt::format("vector must be a power of two, up to {}", kMostNestedLanes),
               WHEN(!is_power_of_two(s.vector) || s.vector > kMostNestedLanes));
  list.illegal("group", "group must be a power of two, and 1 on the CPU",
               WHEN(!is_power_of_two(s.group) || s.group > p.target.max_threads));
  list.illegal("tile_m", fmt::format("tile_m is at most {}", kMostNestedTile),
               WHEN(s.tile_m > kMostNestedTile));
  list.illegal("tile_t", fmt::format("tile_t must be a power of two, up to {}", kMostNestedTile),
               WHEN(!is_power_of_two(s.tile_t) || s.tile_t > kMostNestedTile));
  list.illegal("tile_t", "tile_t is at most vector on the CPU",
               WHEN(!p.target.is_gpu() && s.tile_t > s.vector));
  list.illegal("tile_e", fmt::format("tile_e is at most {}", kMostNestedTile),
               WHEN(s.tile_e > kMostNestedTile));
  list.illegal("tile_e", "for transposed values, tile_e must be a power of two, up to vector",
               WHEN(tiles_elements(p) && (!is_power_of_two(s.tile_e) || s.tile_e > s.vector)));
  list.illegal("block_t", "block_t must be a power of two", WHEN(!is_power_of_two(s.block_t)));
  list.illegal("block_t",
               target.is_gpu()
                   ? fmt::format("a block has at most {} threads, which is group times block_t",
                                 target.max_threads)
                   : fmt::format("block_t times vector is at most {}", kMostPositionsAtOnce),
               WHEN(p.target.is_gpu() ? std::int64_t{s.group} * s.block_t > p.target.max_threads
                                      : g.positions_at_once() > kMostPositionsAtOnce));
  list.illegal(
      "block_t",
      fmt::format("a block has at most {} bytes of shared memory", target.max_shared_bytes),
      WHEN(g.shared_bytes() > p.target.max_shared_bytes));
  list.illegal("splits", fmt::format("splits must be a power of two, up to {}", kMostNestedSplits),
               WHEN(!is_power_of_two(s.splits) || s.splits > kMostNestedSplits));
  list.illegal("prefetch", fmt::format("prefetch is at most {} KiB", kMostNestedPrefetch),
               WHEN(s.prefetch > kMostNestedPrefetch));
  list.no_effect("prefetch", "on a GPU", WHEN(p.target.is_gpu()));

  list.wasteful("vector", "the vector is wider than its axis", WHEN(is_wider_than(p, s.vector)));
  list.wasteful("vector", "the vector would leave most of a register empty",
                WHEN(!p.target.is_gpu() && s.vector * p.compute_bytes < p.target.vector_bytes &&
                     !is_wider_than(p, 2 * s.vector)));
  list.wasteful("group", "most threads of a group would have no work",
                WHEN(s.group > 1 && s.group >= 2 * std::max(g.inner_vectors(), g.width_vectors())));
  list.wasteful("tile_m", "the tile has more rows than share their loads",
                WHEN(s.tile_m > p.size_m()));
  list.wasteful("tile_m", "so few rows share their loads that one tile should take them all",
                WHEN(p.target.is_gpu() && p.size_m() <= 8 && s.tile_m < p.size_m()));
  list.wasteful(
      "tile_e", "the tile is wider than the width",
      WHEN(s.tile_e > 1 &&
           std::int64_t{s.tile_e} * s.group >
               (tiles_elements(p) ? p.stage.size(p.width) : round_up(g.width_vectors(), s.group))));
  list.wasteful("tile_e", "the dots would be computed again for the rest of the width",
                WHEN(g.block_vectors() < g.width_vectors() && p.target.is_gpu()));
  list.wasteful(
      "block_t", "the block is not a whole warp, or is needlessly large",
      WHEN(p.target.is_gpu() && (g.threads() < p.target.warp || g.threads() > 8 * p.target.warp)));
  list.wasteful("block_t", "the registers would spill",
                WHEN(g.registers() > register_limit(p.target, g.threads())));
  list.wasteful("splits", "most blocks of a row would have no work",
                WHEN(s.splits > 1 && s.splits * g.positions_at_once() > swept_size(p)));
  list.wasteful("splits", "there are blocks enough without so many splits",
                WHEN(s.splits > 1 && g.blocks() > 32L * p.target.units));
}

}  // namespace

SpaceDefinition define_nested_space(const std::shared_ptr<const NestedProfile>& profile) {
  NestedRules list(profile, nested_knobs());
  const Target& target = profile->target;
  const bool gpu = target.is_gpu();
  list.domain("vector") =
      powers_of_two(target.vector_bytes / (gpu ? profile->element_bytes : profile->compute_bytes));
  list.domain("group") = powers_of_two(gpu ? std::min(target.warp, target.max_threads) : 1);
  list.domain("tile_m") = {1, 2, 3, 4, 5, 6, 7, 8};
  list.domain("tile_t") = powers_of_two(gpu ? 4 : 8);
  list.domain("tile_e") = gpu ? powers_of_two(8) : std::vector{1, 2, 3, 4, 6, 8};
  list.domain("block_t") = gpu ? powers_of_two(128) : std::vector{2, 4, 8, 16};
  list.domain("splits") = powers_of_two(gpu ? 256 : 32);
  list.domain("prefetch") = gpu ? std::vector{0} : std::vector{0, 8, 64};
  add_nested_rules(list);
  list.definition.cost = list.of_geometry(
      [](const NestedGeometry& g) { return nested_work(g).cost(g.profile.target); });
  list.definition.features =
      list.of_geometry([](const NestedGeometry& g) { return nested_work(g).named(); });
  return std::move(list.definition);
}

}  // namespace warpfold
