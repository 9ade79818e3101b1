#include "space/penalty.hpp"

#include <algorithm>
#include <cmath>

#include "base/numbers.hpp"

namespace warpfold {
namespace {

double octaves(double value, double ideal) { return std::abs(std::log2(value / ideal)); }

// A kernel that keeps its row serves only rows up to that length.
double generality(const Geometry& g) {
  return g.demands.dynamic_length && g.keep() != Keep::reload ? 100 : 1;
}

// Round figures for one multiprocessor of a recent GPU.
constexpr double kBytesPerUs = 23e3;        // Its share of the memory bandwidth.
constexpr double kLatencyBytes = 12 << 10;  // What it must have in flight to get half of that.
constexpr double kIssuesPerByte = 9;        // Instructions that its threads can run meanwhile.
constexpr double kLaunchUs = 1.5;

// Over the bytes that must move. A reloaded row comes from the cache, if all that are open fit.
double extra_traffic(const Geometry& g, double resident) {
  const Demands& d = g.demands;
  if (g.keep() != Keep::reload || g.sweeps().size() < 2) return 0;
  const double open_bytes = resident / static_cast<double>(g.blocks()) * d.target.units *
                            static_cast<double>(d.rows * d.length) * d.streamed_inputs;
  const double share =
      static_cast<double>(d.streamed_inputs) / std::max(d.streamed_inputs + d.streamed_outputs, 1);
  return static_cast<double>(g.sweeps().size() - 1) * share *
         (open_bytes < 0.4 * static_cast<double>(d.target.cache_bytes) ? 0.3 : 1);
}

// For one element, idle lanes and the joining of partials included.
double instructions(const Geometry& g) {
  const Schedule& s = g.schedule;
  const Demands& d = g.demands;
  const auto sweeps = static_cast<double>(g.sweeps().size());
  const double elements = std::max<double>(g.steps_per_thread(), 1) * g.step_lanes();
  const double padding = elements * s.group * s.splits / std::max<double>(d.length, 1);
  const int recomputed = g.keep() == Keep::registers && s.passes == Passes::separate ? 1 : 2;
  const double join = std::log2(s.group) * (s.combine == Combine::tree ? 10 : 3) *
                          (s.passes == Passes::online ? 4 : 1) +
                      10;
  return padding * (2 * sweeps + 9.0 * d.transcendentals * recomputed + 6.0 / s.vector +
                    join * std::max(sweeps - 1, 1.0) / elements);
}

double gpu_penalty(const Geometry& g) {
  const Schedule& s = g.schedule;
  const Demands& d = g.demands;
  const double per_unit = std::max<double>(g.blocks(), 1) / d.target.units;
  const double resident = std::min<double>(g.resident_blocks(), per_unit);
  const double steps = std::max<double>(g.steps_per_thread(), 1);
  const double batch = g.keep() == Keep::registers ? steps : std::min<double>(s.unroll, steps);
  const double in_flight =
      resident * g.threads() * batch * s.rows_per_thread * s.vector * d.element_bytes;
  const double moved = std::max(d.streamed_inputs + d.streamed_outputs, d.element_bytes);
  const double neighbours = s.vector_axis == VectorAxis::kept ? s.rows : s.group;
  const bool along_grain =
      (s.vector_axis == VectorAxis::kept ? d.kept_stride : d.reduced_stride) <= 1;

  double cost = 1 + extra_traffic(g, resident);
  cost *= 1 + kLatencyBytes / in_flight + 0.1 / per_unit;
  cost += 8 / ((along_grain ? neighbours * s.vector : 1) * d.element_bytes);  // Parts of sectors.
  cost += 0.3 * instructions(g) / (kIssuesPerByte * moved);
  // A block that waits at a barrier loads nothing, so its multiprocessor needs others.
  if (s.group > d.target.warp && g.sweeps().size() > 1)
    cost += 0.2 / static_cast<double>(g.resident_blocks());
  if (s.reduce == Reduce::grid) {
    const double least_us =
        kLaunchUs + static_cast<double>(d.rows * d.length) * moved / (kBytesPerUs * d.target.units);
    cost += kLaunchUs * std::max<double>(g.sweeps().size() - 1, 1) / least_us +
            4.0 * s.splits / std::max<double>(d.length, 1);
  }
  if (g.keep() == Keep::shared) cost += 0.05;
  // Among equals: few registers, middling blocks, and the plainest schedule.
  return cost + 0.001 * static_cast<double>(g.registers()) +
         0.01 * octaves(g.threads(), 4.0 * d.target.warp) +
         0.01 * (std::log2(s.splits) + s.waves + s.rows_per_thread);
}

double cpu_penalty(const Geometry& g) {
  const Schedule& s = g.schedule;
  const Demands& d = g.demands;
  const double steps = std::max<double>(g.steps_per_thread(), 1);
  const bool small = d.stage.problem.bytes() < (64 << 10);
  const double busy =
      small ? 1
            : std::min(1.0, static_cast<double>(g.blocks()) /
                                round_up(std::max<std::int64_t>(g.blocks(), 1), d.target.units));
  double cost = 1 + 0.2 * octaves(s.vector * d.compute_bytes, d.target.vector_bytes);
  if (small) cost += g.blocks() > 1 ? 0.5 : 0;
  if (s.vector_axis == VectorAxis::kept) {
    // Each step jumps to a new page, so it should use several cache lines there.
    cost += 0.1 * octaves(s.rows_per_thread, d.stage.reduced.empty() ? 2 : 8) +
            0.02 * std::log2(s.unroll);
    cost += d.reduced_stride == 1 ? 1 : 0;
  } else {
    cost += 0.05 * octaves(s.rows_per_thread, steps <= 4 ? 2 : 1) + (d.kept_stride == 1 ? 1 : 0);
    if (g.keep() != Keep::registers) cost += 0.05 * octaves(s.unroll, 4);
  }
  if (g.keep() == Keep::registers) cost += g.registers() > d.target.max_registers / 2 ? 0.2 : -0.05;
  if (g.keep() == Keep::reload && !d.carried[0].empty()) cost += 0.15;
  if (s.passes == Passes::online) cost += 0.1;
  if (s.reduce == Reduce::grid) cost += 0.1 + 0.01 * std::log2(s.splits);
  const bool past_cache = d.rows * d.length * d.streamed_outputs > d.target.cache_bytes / 4;
  if ((s.stream == Stream::stores) != past_cache) cost += 0.05;
  return (cost - 0.03 * s.prefetch) / std::max(busy, 1e-3);
}

}  // namespace

double estimate_penalty(const Geometry& geometry) {
  return generality(geometry) *
         (geometry.demands.target.is_gpu() ? gpu_penalty(geometry) : cpu_penalty(geometry));
}

}  // namespace warpfold
