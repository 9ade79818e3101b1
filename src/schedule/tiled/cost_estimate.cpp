#include "schedule/tiled/cost_estimate.hpp"

#include <algorithm>
#include <cmath>

#include "base/numbers.hpp"
#include "schedule/streaming.hpp"

namespace warpfold {
namespace {

// Round figures for one CPU core.
constexpr double kFirstLevelBytes = 20
                                    << 10;  // What a loop may keep there, beside what streams by.
constexpr double kSecondLevelBytes = 256 << 10;
constexpr double kSecondLevelBytesPerCycle = 22;
constexpr double kThirdLevelBytesPerCycle = 12;
constexpr double kFmaLatency = 4;
constexpr double kCacheWays = 8;

// The counts that both estimates start from.
struct TileCounts {
  explicit TileCounts(const TiledGeometry& geometry) : g(geometry) {
    const bool gpu = p.target.is_gpu();
    for (const int side : {0, 1}) {
      tiles[side] = static_cast<double>(gpu ? g.blocks_along(side) * g.tiles(side)
                                            : ceil_div(p.sides[side].size, g.tile_span(side)));
    }
    // The CPU gives its last rows a smaller tile, which is a little less efficient.
    if (!gpu && !g.along(0))
      tiles[0] = 0.3 * tiles[0] + 0.7 * static_cast<double>(p.m().size) / s.tile_m;
  }

  // For one vector, or one element, of the side in the innermost loop.
  double loads(int side) const {
    const TileSide& own = p.sides[side];
    if (g.stages(side)) return static_cast<double>(own.operands.size());
    const bool is_strided =
        g.along_k() ? !own.contiguous_along_k : g.along(side) && !own.contiguous_along_dim;
    return own.loads * (is_strided ? 2.0 * s.vector : 1);
  }
  double instructions(int side) const { return g.stages(side) ? 0 : p.sides[side].instructions; }

  // How many elements of the side are staged in all.
  double staged(int side) const {
    return g.stages(side) ? batch * length * tiles[side] *
                                static_cast<double>(g.tile_span(side) * g.blocks_along(1 - side))
                          : 0;
  }

  const TiledGeometry& g;
  const TiledProfile& p = g.profile;
  const TiledSchedule& s = g.schedule;
  double batch = static_cast<double>(p.stage.size(p.batch));
  double length =
      static_cast<double>(round_up(g.split_steps(), s.group) * s.splits * g.step_elements());
  double chunk = g.chunk_steps() > 0
                     ? std::min<double>(g.chunk_steps() * g.step_elements(), length / s.splits)
                     : length / s.splits;
  double sums = s.tile_m * s.tile_n;
  double tiles[2] = {};
};

// Whether the hardware's prefetcher follows all the rows of k in a chunk.
bool sweeps_few_rows(const TileCounts& c) {
  constexpr double kMostStreams = 8;
  return !c.p.across.empty() && c.chunk <= kMostStreams;
}

// How much slower than one long run memory is, for operands that are contiguous along n.
double slowdown_across(const TileCounts& c) {
  const auto width = static_cast<double>(std::min(c.g.block_span(1), c.p.n().size));
  const double run = width * c.p.element_bytes;
  const double partial_lines =
      std::max(1.0, 1.0 * kFullAlignment / (c.g.tile_span(1) * c.p.element_bytes));
  const bool is_whole = c.p.n().size <= c.g.tile_span(1);
  return (is_whole             ? 1
          : sweeps_few_rows(c) ? 1 + 600 / run + (c.s.prefetch > 0 ? 0.1 : 0)
          : c.s.prefetch > 0   ? 1.3 + 300 / run
                               : 2.2) *
         (1 + 0.1 * std::log2(partial_lines));
}

void add_cpu_work(const TileCounts& c, Roofline& work) {
  const TiledGeometry& g = c.g;
  const TiledProfile& p = c.p;
  const TiledSchedule& s = c.s;
  const double per_iteration = !g.along_k()           ? 1
                               : g.multiplies_bytes() ? 4 * s.vector
                                                      : s.vector;  // Elements of k.
  const auto tile_bytes = [&](int side) {
    return static_cast<double>(g.tile_span(side)) *
           (g.stages(side) ? p.sides[side].staged_bytes / (g.multiplies_bytes() ? 4.0 : 1)
                           : p.sides[side].loaded_bytes);
  };
  // A tile of n stays in a cache while the block's tiles of m pass by.
  const double passes = std::min<double>(s.block_m, std::ceil(c.tiles[0]));
  const double panel = tile_bytes(0) * passes * c.chunk;
  const double m_cycles =
      panel <= kFirstLevelBytes
          ? 0
          : tile_bytes(0) /
                (panel <= kSecondLevelBytes ? kSecondLevelBytesPerCycle : kThirdLevelBytesPerCycle);
  const bool n_stays = (tile_bytes(1) + 0.5 * tile_bytes(0)) * c.chunk <= kFirstLevelBytes &&
                       (s.block_m > 1 || g.stages(1));
  const double cache =
      (m_cycles + (n_stays ? 0 : tile_bytes(1) / kSecondLevelBytesPerCycle)) * per_iteration;

  const double products =
      c.sums * (g.multiplies_bytes()
                    ? (s.unroll > 1 && g.k_lanes() < 4 * s.vector ? 3.0 : 4.0) * p.accumulators
                    : p.instructions);
  const double others =
      s.tile_m * c.instructions(0) * (g.multiplies_bytes() ? 4 : 1) + s.tile_n * c.instructions(1);
  const double loads = s.tile_m * c.loads(0) + s.tile_n * c.loads(1) + c.sums * p.loads;
  const double issue =
      std::max({products / 2 + others / 4, (products + others) / 3, loads / 2, kFmaLatency});
  const double looping = per_iteration / (s.unroll * g.step_elements());
  const double iteration = std::max(issue, cache) + 0.15 * (std::min(issue, cache) + loads / 2) +
                           0.5 * looping + 0.01 * s.unroll;
  const double chunks = c.length / c.chunk;
  const double ending = c.sums * p.accumulators *
                        (g.along_k()                                      ? 2.5
                         : p.sides[g.along(0) ? 0 : 1].is_stored_in_order ? 1
                                                                          : s.vector) *
                        s.splits;
  // A chunk begins with a cache miss in each of n's rows.
  const double beginning =
      30 + 2 * c.sums * p.accumulators + (g.along(0) && !g.stages(1) ? 100 : 0);
  work.cycles = c.batch * c.tiles[0] * c.tiles[1] *
                (c.length / per_iteration * iteration + chunks * beginning + ending);
  for (const int side : {0, 1}) {
    const TileSide& own = p.sides[side];
    const bool is_copied = g.along(side) && own.contiguous_along_dim;
    const double moving = is_copied                 ? 0
                          : !own.contiguous_along_k ? s.vector
                          : g.along(side)           ? std::log2(s.vector)
                                                    : 0;
    work.cycles += c.staged(side) / s.vector * (2 + own.instructions / 3 + moving);
  }
  // Memory is slower in short runs.
  const double run = p.n().contiguous_along_k
                         ? c.chunk * p.element_bytes
                         : static_cast<double>(g.tile_span(1)) * p.element_bytes;
  work.bytes *= !p.across.empty() ? slowdown_across(c) : 1 + (c.chunk < c.length ? 150 / run : 0);
  work.prefetches = work.prefetches || sweeps_few_rows(c);
  // Only the first tile of m reads n's operands from memory, so the reads come in bursts.
  if (g.along_k()) work.bytes *= 1 + 0.05 * std::log2(passes);
  // Unstaged rows that lie a power of two apart evict one another before the next tile of m.
  if (!p.across.empty() && !g.stages(1) && (c.tiles[0] > 2 || g.along(0))) work.cycles *= 1.25;
  // One core needs several long rows in progress to reach its bandwidth. Short ones share a page,
  // where the hardware prefetches only one stream.
  const double rows = static_cast<double>(g.tile_span(1)) * p.n().loads;
  const bool shares_pages = g.along_k() && c.length * p.element_bytes < kPageBytes;
  work.bytes *= shares_pages ? 1 + 0.03 * static_cast<double>(g.tile_span(1))
                             : 1 + 0.25 / std::clamp(rows, 1.0, 4.0);
  if (g.along_k()) work.cycles *= 1 + 0.03 * std::max(s.tile_n - 4, 0);
  // Rows that are read in step must not outnumber the ways of the first-level cache, whose sets
  // they may all share.
  const double streams = (g.stages(1) ? 0 : rows) +
                         (g.stages(0) ? 1 : static_cast<double>(g.tile_span(0)) * p.m().loads);
  if (streams > kCacheWays && p.n().contiguous_along_k) work.cycles *= g.along_k() ? 1.2 : 2;
  // Rows that lie whole pages apart do share one set, and reading them by the element shows it
  // sooner.
  const bool shares_set = std::fmod(c.length * p.element_bytes, kPageBytes) == 0;
  if (g.along(0) && !g.stages(1) && shares_set && rows > kCacheWays / 2) work.cycles *= 1.25;
  // The steps that unrolling leaves over run one at a time.
  work.cycles *= 1 + 0.5 * static_cast<double>(g.split_steps() % s.unroll) /
                         static_cast<double>(g.split_steps());
  work.cycles += 10.0 * s.prefetch;
}

void add_gpu_work(const TileCounts& c, Roofline& work) {
  constexpr double kLoad = 4;  // In instructions: a multiprocessor loads for one warp in a cycle.
  constexpr double kSector = 32;
  const TiledGeometry& g = c.g;
  const TiledProfile& p = c.p;
  const TiledSchedule& s = c.s;
  double each = c.sums * g.lanes(0) * g.lanes(1) * (p.instructions + kLoad * p.loads / s.vector);
  double staging = 0;
  for (const int side : {0, 1}) {
    const TileSide& own = p.sides[side];
    const double bytes = g.stages(side) ? own.staged_bytes : own.loaded_bytes;
    const double at_once =
        g.along_k() || g.along(side) ? std::min<double>(s.vector, 16 / std::max(bytes, 1.0)) : 1;
    // Neighbouring threads should read neighbouring memory, or the same.
    double scatter = g.stages(side) || g.along(side) ? 1
                     : !g.along_k() ? 4
                                    : std::clamp(g.step_elements() * bytes / 16, 1.0, 8.0);
    // A warp takes a cycle for each 128 different bytes, and longer if they miss the first-level
    // cache.
    const int across = std::clamp(p.target.warp / s.group, 1, g.tiles(g.along(0) ? 0 : 1));
    const int readers = g.along(0) == (side == 0) ? s.group * across : p.target.warp / across;
    scatter *= std::max(1.0, readers * at_once * bytes / 128) *
               (!g.stages(side) && g.tiles(1 - side) > 1 && own.size > 8 ? 2 : 1);
    each += static_cast<double>(g.tile_span(side)) *
            (c.instructions(side) + kLoad * scatter * c.loads(side) / std::max(at_once, 1.0));
    staging += c.staged(side) *
               (own.instructions + (g.along(side) && !own.contiguous_along_dim ? 2 * kLoad : 0) +
                3 * kLoad / s.vector);
  }
  const double barriers = s.staging != TiledSchedule::Staging::none ? 60 * c.length / c.chunk : 0;
  const double joins =
      c.sums * p.accumulators * ((p.target.shuffles ? 5 : 20) * std::log2(s.group) + 8) * s.splits;
  const double looping = 6 * c.length / (g.step_elements() * s.unroll);
  work.cycles = (c.batch * c.tiles[0] * c.tiles[1] *
                     (c.length * each + looping + (barriers + joins) * s.group) +
                 staging) /
                128;

  const double run =
      p.element_bytes * (!p.n().contiguous_along_k
                             ? static_cast<double>(g.along(1) || g.stages(1) ? g.block_span(1) : 1)
                         : g.stages(1) ? c.chunk
                         : g.along_k() ? s.group * g.step_elements()
                                       : 1);
  work.bytes *= std::max(1.0, kSector / run) + 8 / run;
  work.bytes_in_flight =
      std::max(p.n().loaded_bytes, 1) *
      (g.stages(1) ? static_cast<double>(g.block_span(1)) * c.chunk / g.threads()
                   : static_cast<double>(g.tile_span(1)) * g.step_elements() * s.unroll);
}

}  // namespace

Roofline tiled_work(const TiledGeometry& g) {
  const TileCounts counts(g);
  const TiledProfile& p = g.profile;
  const TiledSchedule& s = g.schedule;
  Roofline work{.least_bytes = static_cast<double>(p.stage.problem.bytes()),
                .blocks = static_cast<double>(g.blocks()),
                .threads = g.threads(),
                .launches = s.splits > 1 ? 2 : 1,
                .registers = static_cast<double>(g.registers()),
                .shared_bytes = static_cast<double>(g.shared_bytes()),
                .prefetches = s.prefetch > 0};
  work.bytes = work.least_bytes;
  // What a further block reads again comes from the last-level cache, more or less.
  for (const int side : {0, 1}) {
    const TileSide& own = p.sides[side];
    const double bytes =
        counts.batch * counts.length * static_cast<double>(own.size) * own.loaded_bytes;
    const bool is_small = bytes < (p.target.is_gpu() ? 128 << 10 : kSecondLevelBytes);
    work.bytes += bytes * static_cast<double>(g.blocks_along(1 - side) - 1) *
                  (is_small    ? 0.02
                   : side == 0 ? 0.3
                               : 0.8);
  }
  if (s.splits > 1)
    work.bytes +=
        2.0 * s.splits * static_cast<double>(p.stage.size(p.stage.kept)) * p.accumulator_bytes;
  (p.target.is_gpu() ? add_gpu_work : add_cpu_work)(counts, work);
  return work;
}

}  // namespace warpfold
