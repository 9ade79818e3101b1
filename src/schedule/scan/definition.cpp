#include "schedule/scan/definition.hpp"

#include <cmath>

#include "base/numbers.hpp"
#include "schedule/family.hpp"
#include "schedule/roofline.hpp"

namespace warpfold {
namespace {

// These bound the size of the unrolled code, of the scratch memory, and of a CPU's task.
constexpr int kMostScanLanes = 16;
constexpr int kMostScanUnroll = 16;
constexpr int kMostScanSplits = 1024;
constexpr int kMostScanRows = 4096;

const std::vector<int>& vector_dims(const ScanGeometry& g) {
  return g.across() ? g.profile.stage.kept : g.profile.stage.reduced;
}

std::int64_t lane_stride(const ScanGeometry& g) {
  return vector_dims(g).empty() ? 1 : g.profile.stage.dominant_strides[vector_dims(g).back()];
}

// How many times the bytes that it needs a block moves, or waits for.
double scan_traffic(const ScanGeometry& g) {
  const ScanProfile& p = g.profile;
  const ScanSchedule& s = g.schedule;
  const bool gpu = p.target.is_gpu();
  const double line = gpu ? 32 : kFullAlignment;
  if (lane_stride(g) > 1)
    return std::min<double>(lane_stride(g), 2 * line / p.element_bytes) + 0.01 * s.vector;
  const std::int64_t size = p.inner_size(vector_dims(g));
  const std::int64_t run = g.across() ? g.block_rows() : gpu ? s.group * s.vector : size;
  if (run >= size) return 1;
  // Short runs waste parts of lines, and the CPU's prefetcher needs long ones.
  const double bytes = static_cast<double>(run) * p.element_bytes;
  return std::max(1.0, line / bytes) + (gpu ? 8 : 512) / bytes;
}

// For each step of a thread.
double scan_instructions(const ScanGeometry& g) {
  const ScanProfile& p = g.profile;
  const ScanSchedule& s = g.schedule;
  const auto scans = static_cast<double>(p.scans.size());
  double each = 2 * scans;
  for (const NodeId id : p.nodes)
    each += p.stage.along_row(id) ? count_instructions(p.stage, id) : 0;
  const bool gpu = p.target.is_gpu();
  const bool is_aligned = p.inner_size(vector_dims(g)) % s.vector == 0 || p.stage.kept.empty();
  const double accesses = lane_stride(g) == 1 && (!gpu || is_aligned) ? 2 : 4 * s.vector;
  if (!gpu) return each + accesses + 3 * scans * std::log2(g.step_lanes()) + 6.0 / s.unroll;
  const int parts = s.group / g.shuffling_threads();
  const double exchange = 4 * std::log2(g.shuffling_threads()) +
                          3 * std::min(parts - 1, ScanGeometry::kRadix) *
                              std::ceil(std::log2(parts) / std::log2(ScanGeometry::kRadix));
  const double overhead = 8 + 16 * std::log2(parts);  // The loop's, and the barriers'.
  return each * s.vector + 2 * accesses + overhead / s.unroll +
         scans * exchange * (g.across() ? 1.0 * s.vector / s.unroll : 1);
}

Roofline scan_work(const ScanGeometry& g) {
  const ScanProfile& p = g.profile;
  const ScanSchedule& s = g.schedule;
  const bool gpu = p.target.is_gpu();
  const auto positive = [](std::int64_t count) { return std::max<double>(count, 1); };
  const double elements = positive(p.stage.size(p.stage.kept) * p.stage.size(p.stage.reduced));
  const double blocks = positive(g.row_blocks()) * s.splits;
  const double iterations = positive(ceil_div(g.steps(), g.steps_at_once() * s.splits));
  // A GPU's idle threads take as long as the others. The CPU skips what does not exist.
  const double steps =
      gpu ? blocks * iterations * g.threads() * s.unroll
          : positive(count_vectors(p.stage, p.stage.kept, g.row_lanes()) * g.steps());
  const double passes = s.splits > 1 ? 1.5 : 1;
  const double totals = blocks * g.threads() * (s.splits - 1.0) / s.group * 10;
  const bool should_stream = !gpu && p.stage.problem.bytes() > p.target.cache_bytes;
  const double least = 2 * elements * p.element_bytes;
  return {.least_bytes = least,
          .bytes = least * passes * scan_traffic(g) *
                   ((s.stream == ScanSchedule::Stream::stores) == should_stream ? 1 : 1.1),
          .cycles = (steps * scan_instructions(g) * passes + totals) / (gpu ? 64 : 3),
          .blocks = blocks,
          .threads = g.threads(),
          .launches = s.splits > 1 ? 2 : 1,
          .registers = 24 + s.vector * s.unroll * p.state_bytes / 4.0 + 2 * s.unroll,
          .shared_bytes = static_cast<double>(g.shared_bytes()),
          .bytes_in_flight = elements / steps * s.unroll * p.element_bytes,
          .prefetches = true};
}

void add_scan_rules(SpaceBuilder<ScanGeometry>& list) {
  const Target& target = list.profile().target;
  list.illegal("vector_axis", "the target has no f64",
               WHEN(!p.target.has_f64 && compute_bytes(p.stage) == 8));
  list.illegal("vector", fmt::format("vector must be a power of two, up to {}", kMostScanLanes),
               WHEN(!is_power_of_two(s.vector) || s.vector > kMostScanLanes));
  list.illegal("vector", "a vector needs an axis to lie along",
               WHEN(s.vector > 1 && vector_dims(g).empty()));
  list.illegal("group", "group must be a power of two", WHEN(!is_power_of_two(s.group)));
  list.illegal("group", "the CPU has one thread for each part of a row",
               WHEN(!p.target.is_gpu() && s.group > 1));
  list.illegal("rows", fmt::format("rows is at most {}", kMostScanRows),
               WHEN(s.rows > kMostScanRows));
  list.illegal(
      "rows",
      fmt::format("a block has at most {} threads, which is group times rows", target.max_threads),
      WHEN(p.target.is_gpu() && std::int64_t{s.group} * s.rows > p.target.max_threads));
  list.illegal("unroll", fmt::format("unroll is at most {}", kMostScanUnroll),
               WHEN(s.unroll > kMostScanUnroll));
  list.illegal(
      "unroll",
      fmt::format("a block has at most {} bytes of shared memory", target.max_shared_bytes),
      WHEN(g.shared_bytes() > p.target.max_shared_bytes));
  list.illegal("splits", fmt::format("splits is at most {}", kMostScanSplits),
               WHEN(s.splits > kMostScanSplits));
  list.no_effect("stream", "on this target", WHEN(!p.target.cache_hints));

  list.wasteful("vector_axis", "there is only one row", WHEN(g.across() && p.stage.kept.empty()));
  list.wasteful("vector", "the vector is wider than its axis",
                WHEN(s.vector > 1 && s.vector >= 2 * p.inner_size(vector_dims(g))));
  list.wasteful("group", "most of a row's threads would be idle",
                WHEN(s.group > p.target.warp && s.group >= 2 * g.steps()));
  list.wasteful("rows", "the block is not a whole warp", WHEN(g.threads() < p.target.warp));
  list.wasteful("rows", "most of a block's rows would not exist",
                WHEN(s.rows > 1 && g.block_rows() >= 2 * p.inner_size(p.stage.kept)));
  list.wasteful("unroll", "the row is shorter than the unrolled loop",
                WHEN(s.unroll > 1 && g.steps_at_once() >= 2 * g.steps()));
  list.wasteful("unroll", "the registers would spill",
                WHEN(p.target.is_gpu() && s.unroll > 1 &&
                     s.unroll * (s.vector + 2) * p.state_bytes / 2 >
                         register_limit(p.target, g.threads()) / 2));
  list.wasteful("splits", "the rows already fill the device",
                WHEN(s.splits > 1 && g.row_blocks() * s.splits > 32 * p.target.units));
  list.wasteful("splits", "some parts of a row would be empty",
                WHEN(s.splits > 1 && g.steps_at_once() * s.splits > g.steps()));
}

}  // namespace

SpaceDefinition define_scan_space(const std::shared_ptr<const ScanProfile>& profile) {
  using Stream = ScanSchedule::Stream;
  SpaceBuilder<ScanGeometry> list(profile, scan_knobs());
  const Target& target = profile->target;
  const bool gpu = target.is_gpu();
  const int lane_bytes = gpu ? std::max(profile->element_bytes, 2) : compute_bytes(profile->stage);
  list.domain("vector") = powers_of_two(std::max(target.vector_bytes / lane_bytes, 1));
  list.domain("group") = powers_of_two(gpu ? target.max_threads : 1);
  list.domain("rows") = gpu ? powers_of_two(256) : std::vector{1, 4, 16, 64, 128, 256, 512};
  list.domain("unroll") = powers_of_two(8);
  list.domain("splits") = powers_of_two(gpu ? kMostScanSplits : 256);
  list.domain("stream") = {static_cast<int>(Stream::none), static_cast<int>(Stream::stores)};
  add_scan_rules(list);
  list.definition.cost =
      list.of_geometry([](const ScanGeometry& g) { return scan_work(g).cost(g.profile.target); });
  list.definition.features =
      list.of_geometry([](const ScanGeometry& g) { return scan_work(g).named(); });
  return std::move(list.definition);
}

}  // namespace warpfold
