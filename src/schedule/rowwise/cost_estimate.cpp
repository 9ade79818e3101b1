#include "schedule/rowwise/cost_estimate.hpp"

#include <algorithm>
#include <cmath>

#include "base/numbers.hpp"
#include "schedule/rowwise/features.hpp"
#include "schedule/rowwise/write_combining.hpp"
#include "schedule/streaming.hpp"

namespace warpfold {
namespace {

double log2_distance(double value, double ideal) { return std::abs(std::log2(value / ideal)); }

// Per element.
double bytes_moved(const StageProfile& p) {
  return std::max(p.streamed_inputs + p.streamed_outputs, p.element_bytes);
}

// Round figures for one multiprocessor of a recent GPU.
constexpr double kBytesPerUs = 23e3;  // Its share of the memory bandwidth.
constexpr double kCyclesPerUs = 1700;
constexpr double kSchedulers = 4;  // Warp schedulers.

// How long the threads of a row have nothing in flight, between loading it and storing it.
double stall_us(const Geometry& g, const HardwareFeatures& f) {
  constexpr double kShuffleUs = 0.02;
  constexpr double kBarrierUs = 0.03;  // And as much again for each doubling of the warps.
  constexpr double kClusterJoinUs = 0.3;
  // A cluster starts only once all of its blocks fit, and runs at the pace of the slowest.
  constexpr double kClusterUs = 1.5;
  constexpr double kClusterDoublingUs = 0.3;
  const Schedule& s = g.schedule;
  const StageProfile& p = g.profile;
  const double warps = std::max(1.0, static_cast<double>(g.threads()) / p.target.warp);
  const bool has_barrier = s.group > g.row_threads_in_warp();

  double join = kShuffleUs * std::log2(s.group);
  if (has_barrier) join += kBarrierUs * (1 + std::log2(warps));
  if (s.combine == Combine::tree) join += kBarrierUs * std::log2(s.group);
  double stall = 0;
  if (s.reduce == Reduce::cluster) {
    join += kClusterJoinUs;
    stall += kClusterUs + kClusterDoublingUs * std::log2(s.splits);
  }
  stall += join * std::max<double>(std::ssize(g.sweeps()) - 1, 1);
  if (g.keep() == Keep::reload) return stall;

  // Weights come from the second-level cache.
  constexpr double kCacheUs = 0.2;
  if (!g.late_loads().empty() && !g.preloads()) stall += kCacheUs;
  const auto each = static_cast<double>(g.steps_per_thread() * s.vector * s.rows_per_thread);
  return stall + f.instructions * each / kCyclesPerUs *
                     (has_barrier ? std::max(1.0, warps / kSchedulers) : 1);
}

// The stall, relative to the time that a multiprocessor's resident rows take to move. Only a part
// of it is exposed: other blocks run meanwhile, and other multiprocessors use the spare bandwidth.
double stall_cost(const Geometry& g, const HardwareFeatures& f) {
  constexpr double kExposed = 0.4;
  const StageProfile& p = g.profile;
  const double rounds = std::max(1.0, f.waves);
  const double resident_bytes =
      static_cast<double>(p.rows * p.length) * bytes_moved(p) / (rounds * p.target.units);
  return kExposed * stall_us(g, f) * kBytesPerUs /
         std::max<double>(resident_bytes, kBytesPerUs / kSchedulers);
}

double gpu_cost(const Geometry& g, const HardwareFeatures& f) {
  constexpr double kLatencyBytes =
      12 << 10;  // In flight, for a multiprocessor to reach its share of the bandwidth.
  constexpr double kInstructionsPerByte = 9;  // What it can run while memory moves a byte.
  constexpr double kLaunchUs = 1.5;
  const Schedule& s = g.schedule;
  const StageProfile& p = g.profile;

  const double idle_units = 0.1 * p.target.units / std::max<double>(g.blocks(), 1);
  // The time is bound by bandwidth if enough bytes are in flight, and otherwise by latency.
  const double waits = kLatencyBytes / f.bytes_in_flight + stall_cost(g, f);
  double cost = f.traffic * (std::hypot(1, waits) + idle_units);
  cost += 0.5 * (1 / f.sector_efficiency - 1);
  cost += 0.5 * f.instructions / (kInstructionsPerByte * bytes_moved(p));
  if (s.reduce == Reduce::grid) {
    const double least_us = kLaunchUs + static_cast<double>(p.rows * p.length) * bytes_moved(p) /
                                            (kBytesPerUs * p.target.units);
    cost += kLaunchUs * std::max<double>(g.sweeps().size() - 1, 1) / least_us +
            4.0 * s.splits / std::max<double>(p.length, 1);
  }
  if (g.keep() == Keep::shared) cost += 0.05;
  // Tie-breakers favour whole cache lines, few registers, mid-sized blocks and the plainest
  // schedule. Splits also cost because clusters leave some multiprocessors unused.
  const int neighbours = s.vector_axis == VectorAxis::kept ? s.rows : s.group;
  return cost + 12.0 / (neighbours * s.vector * p.element_bytes) + 0.00005 * f.registers +
         0.005 * log2_distance(g.threads(), 4.0 * p.target.warp) + 0.015 * std::log2(s.splits) +
         0.05 * (s.waves + s.rows_per_thread);
}

// Streaming stores need whole aligned lines, and pay only for an output that would not stay cached.
bool gains_from_streaming(const Geometry& g, bool combines) {
  const StageProfile& p = g.profile;
  const Stage& stage = p.stage;
  const std::vector<int>& dims =
      g.schedule.vector_axis == VectorAxis::kept ? stage.kept : stage.reduced;
  const std::int64_t run =
      dims.empty() ? 1 : stage.problem.dims[dims.back()].size * p.element_bytes;
  const std::int64_t row_bytes =
      p.length * p.streamed_outputs + (g.has_bulky_row_outputs() ? p.element_bytes : 0);
  return p.rows * row_bytes > most_cached_output_bytes(p.target) &&
         (combines || run % kFullAlignment == 0 || run >= kLeastStreamedRaggedRun);
}

// Along a row, one register. Across rows a cache line, since a streaming store is slow unless the
// rest of its line follows at once. The registers of a wider vector are computed side by side,
// which hides the latency of a function such as exp.
int best_vector_bytes(const Geometry& g) {
  const StageProfile& p = g.profile;
  if (g.schedule.vector_axis == VectorAxis::reduced) return p.target.vector_bytes;
  const bool is_flat_map = p.stage.reduced.empty() && p.stage.kept.size() == 1;
  return is_flat_map && p.transcendentals > 0 ? 4 * p.target.vector_bytes
                                              : std::max(p.target.vector_bytes, kFullAlignment);
}

double cpu_cost(const Geometry& g, const HardwareFeatures& f) {
  // Round figures for one core.
  constexpr double kInstructionsPerByte = 0.4;  // What it can run while memory moves a byte.
  constexpr double kWakeBytes = 64 << 10;       // What it moves while another thread wakes.
  const Schedule& s = g.schedule;
  const StageProfile& p = g.profile;
  const bool along_kept = s.vector_axis == VectorAxis::kept;

  double memory = f.traffic / std::sqrt(f.sector_efficiency) + 8 / f.bytes_in_flight;
  if (along_kept && !p.stage.reduced.empty()) {
    const std::int64_t width =
        p.stage.has_row_vectors() ? p.stage.problem.dims[p.stage.kept.back()].size : 1;
    const int taken = s.rows_per_thread * s.vector;
    // A thread that reads only part of each page leaves it before the hardware prefetcher starts.
    if (taken < width)
      memory +=
          0.15 * std::max(0.0, std::log2(std::min<double>(kPageBytes, width * p.element_bytes) /
                                         (taken * p.element_bytes)));
    // Segments of different lengths cannot be swept in lockstep.
    if (p.stage.rows.segment && taken > round_up(width, s.vector)) memory += 0.5;
  }
  const bool combines = find_write_combining(g).parts != WriteCombining::Parts::none;
  const bool gains = gains_from_streaming(g, combines);
  if ((s.stream == Streaming::stores) != gains) memory += 0.2;
  // Without write combining these rows cannot stream, so that schedule paid nothing above either.
  if (combines && gains) memory -= 0.2;
  // A row that spills is stored and loaded again, which is worse than reloading it.
  if (g.keep() == Keep::registers && f.registers > p.target.max_registers) memory += 0.3;
  memory -= s.prefetch > 0 ? 0.1 : 0;

  double compute = f.instructions / (kInstructionsPerByte * bytes_moved(p));
  if (f.registers > p.target.max_registers)
    compute *= 1 + 0.3 * std::log2(f.registers / p.target.max_registers);
  // A symbolic width may be short or ragged, and then one wide vector is mostly masks.
  if (along_kept && p.stage.kept.size() > 1 && p.stage.is_dynamic({p.stage.kept.back()}) &&
      s.vector * p.compute_bytes > best_vector_bytes(g)) {
    compute += 0.2;
  }
  const double busy = f.waves / std::ceil(f.waves);
  const double launches = s.reduce == Reduce::grid ? static_cast<double>(g.sweeps().size()) + 1 : 1;
  const double waking = g.blocks() > 1 ? launches * kWakeBytes * p.target.units /
                                             std::max<double>(p.stage.problem.bytes(), 1)
                                       : 0;
  // Tie-breakers favour the plainest schedule.
  return (memory + compute) / busy + waking +
         0.02 * log2_distance(s.vector * p.compute_bytes, best_vector_bytes(g)) +
         0.01 * (std::log2(s.splits) + std::log2(s.unroll) + std::log2(s.rows_per_thread)) +
         (along_kept || g.steps() <= 4 ? 0 : 0.05 * std::log2(s.rows_per_thread));
}

}  // namespace

double estimate_cost(const Geometry& geometry) {
  return (geometry.profile.target.is_gpu() ? gpu_cost : cpu_cost)(geometry,
                                                                  find_features(geometry));
}

}  // namespace warpfold
