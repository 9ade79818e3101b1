#include "schedule/rowwise/rules.hpp"

#include <fmt/core.h>

#include "base/numbers.hpp"
#include "schedule/roofline.hpp"
#include "schedule/rowwise/write_combining.hpp"

namespace warpfold {
namespace {

// These bound the size of the unrolled code, and so the time to compile it.
constexpr int kMostUnrolled = 64;
constexpr int kMostHeldOnGpu = 256;
constexpr int kMostCpuLanes = 64;
constexpr int kMostPrefetch = 64;
constexpr int kMostSplits = 4096;

// Under this many bytes, waking other CPU threads can cost more than they save.
constexpr std::int64_t kSmallProblem = 256 << 10;

using RuleList = SpaceBuilder<Geometry>;

// The size of the dim that vectors would lie along; absent if there is none.
std::optional<std::int64_t> vector_axis_size(VectorAxis axis, const StageProfile& p) {
  const Stage& stage = p.stage;
  if (axis == VectorAxis::kept)
    return stage.has_row_vectors() ? std::optional(stage.problem.dims[stage.kept.back()].size)
                                   : std::nullopt;
  if (stage.reduced.empty()) return std::nullopt;
  return stage.rows.segment ? 2 * p.length : stage.problem.dims[stage.reduced.back()].size;
}

// Whether the dominant tensor's elements are much closer together along the other axis.
bool crosses_memory_order(const Schedule& s, const StageProfile& p) {
  const bool kept = s.vector_axis == VectorAxis::kept;
  const std::int64_t own = kept ? p.kept_stride : p.reduced_stride;
  const std::int64_t other = kept ? p.reduced_stride : p.kept_stride;
  if (!vector_axis_size(s.vector_axis, p)) return kept || p.stage.has_row_vectors();
  return other != 0 && own >= 8 * other;
}

bool wider_than_its_axis(const Schedule& s, const StageProfile& p) {
  return s.vector > 1 && s.vector >= 2 * vector_axis_size(s.vector_axis, p).value_or(1);
}

// A few segments may be far longer than the mean, and splits are for those.
bool too_many_splits(const Schedule& s, const Geometry& g, const StageProfile& p) {
  if (!p.stage.rows.segment) return std::int64_t{s.group} * s.splits > g.steps();
  return s.splits > 16 ||
         std::int64_t{s.group} * s.splits * kLeastSegmentIterations > p.stage.size(p.stage.reduced);
}

bool too_narrow_for_cpu(const Schedule& s, const StageProfile& p) {
  Schedule wider = s;
  wider.vector *= 2;
  return wider.vector * p.compute_bytes < p.target.vector_bytes && !wider_than_its_axis(wider, p);
}

std::int64_t register_budget(const Geometry& g) {
  const Target& target = g.profile.target;
  if (!target.is_gpu()) return (g.reads_slabs() ? 7 : 2) * target.max_registers;
  return register_limit(target, g.threads());
}

bool holds_too_much(const Geometry& g) {
  const std::int64_t steps = g.steps_per_thread() * g.schedule.rows_per_thread;
  return g.profile.target.is_gpu() ? steps * g.schedule.vector > kMostHeldOnGpu
                                   : steps > kMostUnrolled;
}

void add_family(RuleList& list, const Target& target) {
  list.illegal("vector_axis", fmt::format("{} has no f64", target.spelling()),
               WHEN(p.uses_f64 && !p.target.has_f64));
  list.illegal("vector", "vector must be a power of two", WHEN(!is_power_of_two(s.vector)));
  list.illegal("reduce", "the operator has no reduction to share, so reduce must be thread",
               WHEN(p.stage.rows.over == 0 && s.reduce != Reduce::thread));
  list.illegal(
      "reduce",
      fmt::format("reduce=cluster needs sm_90 or later; the target is {}",
                  target.is_gpu() && !target.arch.empty() ? target.arch : name(target.backend)),
      WHEN(s.reduce == Reduce::cluster && p.target.max_cluster < 2));
  list.illegal("group", "group must be a power of two", WHEN(!is_power_of_two(s.group)));
  list.illegal("group", "reduce=thread has group=1",
               WHEN(s.reduce == Reduce::thread && s.group != 1));
  list.illegal("group", fmt::format("reduce=warp has group={}, the target's warp", target.warp),
               WHEN(s.reduce == Reduce::warp && s.group != p.target.warp));
  list.illegal("splits",
               "reduce=cluster and reduce=grid need splits of 2 or more, and the rest splits=1",
               WHEN((s.reduce >= Reduce::cluster) != (s.splits > 1)));
  list.illegal("splits", fmt::format("splits is at most {}", kMostSplits),
               WHEN(s.splits > kMostSplits));
  list.illegal("rows_per_thread", fmt::format("rows_per_thread is at most {}", kMostUnrolled / 4),
               WHEN(s.rows_per_thread > kMostUnrolled / 4));
  list.illegal(
      "rows_per_thread",
      "segments that share a thread change one another's order of summation, so batch invariance "
      "needs rows_per_thread=1",
      WHEN(p.stage.problem.batch_invariant && p.stage.rows.segment && s.rows_per_thread > 1));
  list.illegal("keep", "a segment may have any length, so it needs keep=reload",
               WHEN(p.stage.rows.segment && g.keep() != Keep::reload));
  list.illegal("keep", "reduce=grid ends its kernel between sweeps, so it needs keep=reload",
               WHEN(s.reduce == Reduce::grid && g.keep() != Keep::reload));
  list.illegal(
      "keep",
      "keep=registers cannot hold so much of a row in one thread; widen group, or use keep=reload",
      WHEN(g.keep() == Keep::registers && holds_too_much(g)));
  list.illegal(
      "keep", fmt::format("a block has at most {} bytes of shared memory", target.max_shared_bytes),
      WHEN(g.shared_bytes() > p.target.max_shared_bytes));
  list.illegal("unroll", fmt::format("unroll times rows_per_thread is at most {}", kMostUnrolled),
               WHEN(s.unroll * s.rows_per_thread > kMostUnrolled));
  list.illegal("prefetch", fmt::format("prefetch is at most {} KiB", kMostPrefetch),
               WHEN(s.prefetch > kMostPrefetch));

  list.no_effect("combine", "with one thread to a row", WHEN(s.group == 1));
  list.no_effect("passes", "unless two reductions can share a sweep",
                 WHEN(p.stage.online.size() == p.stage.separate.size()));
  list.no_effect("keep", "with one sweep", WHEN(g.sweeps().size() <= 1));
  list.no_effect("preload",
                 "unless threads share a row in registers, and its last sweep loads more",
                 WHEN(!g.can_preload()));
  list.no_effect("unroll", "without a loop along the row",
                 WHEN(g.keep() == Keep::registers || p.stage.reduced.empty()));
  list.no_effect("stream", "on this target", WHEN(!p.target.cache_hints));

  list.no_effect("order", "unless single rows lie along several axes",
                 WHEN(g.row_lanes() > 1 || p.stage.kept.size() < 2));

  list.wasteful("order", "only gathered rows gain from another order",
                WHEN(s.order == Order::swapped && !p.stage.gathers()));
  list.wasteful("vector_axis", "memory runs along the other axis",
                WHEN(crosses_memory_order(s, p)));
  list.wasteful("vector", "the vector is wider than its axis", WHEN(wider_than_its_axis(s, p)));
  list.wasteful("splits", "most blocks of a row would have no work",
                WHEN(s.splits > 1 && too_many_splits(s, g, p)));
  list.wasteful("splits", "there are blocks enough without reduce=grid",
                WHEN(s.reduce == Reduce::grid && !p.stage.rows.segment && !g.reads_slabs() &&
                     g.tiles() * s.group >= 4L * p.target.units * p.target.threads_per_unit));
  list.wasteful(
      "rows_per_thread", "there are too few rows to give a thread several",
      WHEN(s.rows_per_thread > 1 && std::int64_t{s.rows} * s.rows_per_thread > g.tiles()));
  list.wasteful("keep", "keep=shared would have nothing to keep",
                WHEN(s.keep == Keep::shared && g.carried().empty()));
  list.wasteful("keep", "a thread's part of the row is too short not to stay in registers",
                WHEN(g.sweeps().size() > 1 && s.keep != Keep::registers &&
                     s.reduce != Reduce::grid && !p.dynamic_length && g.steps_per_thread() <= 2));
  list.wasteful("unroll", "unroll is more than a thread's steps",
                WHEN(s.unroll > 1 && s.unroll > g.steps_per_thread()));
  list.wasteful("unroll", "the registers would spill", WHEN(g.registers() > register_budget(g)));
  list.wasteful(
      "stream", "the outputs are a small part of the traffic",
      WHEN(s.stream >= Streaming::stores && p.streamed_outputs == 0 && !g.has_bulky_row_outputs()));
}

void add_gpu(RuleList& list, const Target& target) {
  list.illegal("vector",
               fmt::format("a load has at most {} bytes, and vector is too wide for that",
                           target.vector_bytes),
               WHEN(s.vector * p.element_bytes > p.target.vector_bytes));
  list.illegal("group", fmt::format("reduce=subwarp needs a group from 2 to {}", target.warp / 2),
               WHEN(s.reduce == Reduce::subwarp && (s.group < 2 || s.group >= p.target.warp)));
  list.illegal("group", "reduce=block needs a group of 2 or more",
               WHEN(s.reduce == Reduce::block && s.group < 2));
  list.illegal(
      "splits",
      fmt::format("a cluster has a power of two of blocks, {} at most, and no more than group",
                  target.max_cluster),
      WHEN(s.reduce == Reduce::cluster &&
           (s.splits > std::min(p.target.max_cluster, s.group) || !is_power_of_two(s.splits))));
  list.illegal(
      "rows",
      fmt::format("a block has at most {} threads, which is group times rows", target.max_threads),
      WHEN(std::int64_t{s.group} * s.rows > p.target.max_threads));
  list.illegal("rows", "rows must be a power of two when a block's threads lie along the kept axis",
               WHEN(g.rows_fastest() && s.group > 1 && !is_power_of_two(s.rows)));
  list.illegal("combine", fmt::format("{} has no shuffles; use combine=tree", target.spelling()),
               WHEN(s.combine == Combine::shuffle && s.group > 1 && !p.target.shuffles));
  list.illegal(
      "combine",
      fmt::format("combine=shuffle needs whole warps: group times rows must be a multiple of {}",
                  target.warp),
      WHEN(s.combine == Combine::shuffle && s.group > 1 && g.threads() % p.target.warp != 0));

  list.no_effect("prefetch", "on a GPU", WHEN(true));

  list.wasteful("vector", "the vector's elements are not neighbours in memory",
                WHEN(s.vector > 1 &&
                     (s.vector_axis == VectorAxis::kept ? p.kept_stride : p.reduced_stride) != 1));
  list.wasteful("reduce", "a warp's threads would not read neighbouring memory",
                WHEN(s.vector_axis == VectorAxis::kept &&
                     (s.reduce == Reduce::subwarp || s.reduce == Reduce::warp)));
  list.wasteful("group", "most threads of a row would have no work",
                WHEN(s.reduce != Reduce::warp && s.group > 1 && s.group >= 2 * g.steps()));
  list.wasteful("group", "a row that needs blocks needs more than a warp in each",
                WHEN(s.reduce >= Reduce::block && !g.rows_fastest() && s.group <= p.target.warp));
  list.wasteful("rows", "the block is not a whole warp", WHEN(g.threads() < p.target.warp));
  list.wasteful("rows", "most of a block's rows would not exist",
                WHEN(g.threads() > p.target.warp && s.rows > 1 && s.rows >= 2 * g.tiles()));
  list.wasteful("rows", "rows that share a block gain nothing from so large a one",
                WHEN(s.rows > 1 && !g.rows_fastest() &&
                     ((g.threads() > 8 * p.target.warp && !p.stage.gathers()) ||
                      (s.splits > 1 && !p.stage.rows.segment))));
  list.wasteful(
      "rows", "too few neighbouring rows to fill a sector",
      WHEN(g.rows_fastest() && s.rows * s.vector * p.element_bytes < 32 && s.rows < g.tiles()));
  list.wasteful("rows_per_thread", "one row is work enough for a thread",
                WHEN(s.rows_per_thread > 1 &&
                     (s.splits > 1 || g.steps_per_thread() * s.rows_per_thread > 16)));
  list.wasteful("waves", "the blocks are too few to need a loop",
                WHEN(s.waves > 0 && (s.splits > 1 || g.blocks() <= 2 * g.block_cap())));
}

void add_cpu(RuleList& list) {
  list.illegal("vector", fmt::format("vector is at most {} on the CPU", kMostCpuLanes),
               WHEN(s.vector > kMostCpuLanes));
  list.illegal("reduce", "a CPU block has one thread; use reduce=thread or reduce=grid",
               WHEN(s.reduce == Reduce::subwarp || s.reduce == Reduce::block));
  list.illegal("group", "a CPU block has one thread, so group must be 1", WHEN(s.group != 1));

  list.no_effect("waves", "on the CPU", WHEN(true));
  list.no_effect("prefetch", "without a loop along the row", WHEN(p.stage.reduced.empty()));

  list.wasteful("vector", "the vector would leave most of a register empty",
                WHEN(too_narrow_for_cpu(s, p)));
  list.wasteful("vector", "unroll gives a row as many registers, with a shorter ragged end",
                WHEN(s.vector_axis == VectorAxis::reduced &&
                     s.vector * p.compute_bytes > 2 * p.target.vector_bytes));
  list.wasteful("reduce", "the CPU's warp is one thread", WHEN(s.reduce == Reduce::warp));
  list.wasteful("splits", "there are far more splits than threads",
                WHEN(s.splits > 4 * p.target.units));
  list.wasteful("rows_per_thread", "so many rows at once would not fit the registers",
                WHEN(s.rows_per_thread > 4 && s.vector_axis == VectorAxis::reduced));
  list.wasteful("stream", "the CPU has no useful hint for loads",
                WHEN(s.stream == Streaming::loads || s.stream == Streaming::both));
}

}  // namespace

void set_rowwise_domains(RuleList& list) {
  const StageProfile& profile = list.profile();
  const Target& target = profile.target;
  const bool gpu = target.is_gpu();
  if (gpu && !target.shuffles) list.domain("combine") = {static_cast<int>(Combine::tree)};
  list.domain("vector") =
      powers_of_two(gpu ? target.vector_bytes / std::min(profile.element_bytes, 2)
                        : 4 * target.vector_bytes / profile.compute_bytes);
  list.domain("group") = powers_of_two(gpu ? target.max_threads : 1);
  list.domain("splits") = powers_of_two(1024);
  list.domain("rows") = powers_of_two(gpu ? target.max_threads / 2 : 1);
  if (!gpu && profile.rows > 1 && profile.stage.problem.bytes() < kSmallProblem &&
      !profile.dynamic_rows) {
    list.domain("rows").push_back(static_cast<int>(std::min(profile.rows, kSmallProblem)));
  } else if (const int rows = rows_for_write_combining(profile); rows > 1) {
    list.domain("rows").push_back(rows);
  }
  list.domain("rows_per_thread") = powers_of_two(gpu ? 4 : 16);
  list.domain("unroll") = powers_of_two(8);
  list.domain("waves") = gpu ? std::vector{0, 1, 4} : std::vector{0};
  list.domain("prefetch") = gpu ? std::vector{0} : std::vector{0, 8, 32};
  // With unknown strides each lane is a load of its own, so wide code is large and no faster.
  if (profile.stage.problem.any_layout) {
    list.domain("vector") = {gpu ? 1 : 4};
    list.domain("rows_per_thread") = {1};
    list.domain("unroll") = {gpu ? 2 : 1};
  }
}

void add_rowwise_rules(RuleList& list) {
  const Target& target = list.profile().target;
  if (target.is_gpu()) {
    add_gpu(list, target);
  } else {
    add_cpu(list);
  }
  add_family(list, target);
}

}  // namespace warpfold
