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

double gpu_penalty(const Geometry& g) {
  const Schedule& s = g.schedule;
  const Demands& d = g.demands;
  const double steps = std::max<double>(g.steps_per_thread(), 1);
  const double batch = g.keep() == Keep::registers ? steps : std::min<double>(s.unroll, steps);
  const double resident =
      std::min<double>(g.resident_blocks(), static_cast<double>(g.blocks()) / d.target.units);
  const double in_flight =
      resident * g.threads() * batch * s.rows_per_thread * s.vector * d.element_bytes;
  const double run =
      (s.vector_axis == VectorAxis::kept ? s.rows : s.group) * s.vector * d.element_bytes;
  double cost = 1 + 8192 / std::max(in_flight, 1.0) + 8 / run;
  if (g.keep() == Keep::reload) cost += 0.2 * (std::max<double>(g.sweeps().size(), 1) - 1);
  cost +=
      0.3 * std::log2(s.group) / (steps * g.step_lanes()) * (s.combine == Combine::tree ? 4 : 1);
  cost += 0.02 * octaves(s.vector * d.element_bytes, 16) + 0.01 * octaves(g.threads(), 256);
  cost += (s.reduce == Reduce::grid ? 0.2 : 0) + 0.01 * std::log2(s.splits) + 0.01 * s.waves;
  return cost;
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
