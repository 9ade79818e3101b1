#include "schedule/rowwise/features.hpp"

#include <algorithm>
#include <cmath>

namespace warpfold {
namespace {

constexpr double kSectorBytes = 32;
constexpr double kTranscendentalInstructions = 10;
constexpr double kQuickExpInstructions = 3;

// A reloaded row costs less if it comes from the cache, which it does if all the rows in progress
// fit there.
double traffic(const Geometry& g, double open_blocks) {
  const StageProfile& p = g.profile;
  if (g.keep() != Keep::reload || g.sweeps().size() < 2) return 1;
  const double open_bytes = std::min(1.0, open_blocks / std::max<double>(g.blocks(), 1)) *
                            static_cast<double>(p.rows * p.length) * p.streamed_inputs;
  const double all_bytes =
      g.schedule.reduce == Reduce::grid ? static_cast<double>(p.stage.problem.bytes()) : open_bytes;
  const double cached = p.target.is_gpu() ? 0.3 : 0.05;
  const double share =
      static_cast<double>(p.streamed_inputs) / std::max(p.streamed_inputs + p.streamed_outputs, 1);
  return 1 + static_cast<double>(g.sweeps().size() - 1) * share *
                 (all_bytes < 0.4 * static_cast<double>(p.target.cache_bytes) ? cached : 1);
}

double instructions(const Geometry& g) {
  const Schedule& s = g.schedule;
  const StageProfile& p = g.profile;
  const bool gpu = p.target.is_gpu();
  const auto sweeps = static_cast<double>(std::max<std::size_t>(g.sweeps().size(), 1));
  const double steps = std::max<double>(g.steps_per_thread(), 1);
  const bool online = s.passes == Passes::online;

  // With keep=shared a GPU saves its loads, and so computes again. The CPU saves the results.
  const bool computed_once =
      !online &&
      (g.keep() == Keep::registers || (!gpu && (g.keep() == Keep::shared || g.carried().empty())));
  // The CPU takes most of a short segment one step at a time.
  const double rescaled_every =
      !gpu && p.stage.rows.segment ? 1 : std::min<double>(s.unroll, steps);
  const double costly =
      p.transcendentals * (computed_once ? 1.0 : 2.0) + (online ? 1 / rescaled_every : 0);
  // A GPU can usually use its approximate exp if the results are halves, or are not stored at all.
  const bool quick = p.target.has_exp2 && p.streamed_outputs < 4;
  const double each_lane = (2 + (g.keep() == Keep::registers ? 0 : 0.5)) * sweeps +
                           (quick ? kQuickExpInstructions : kTranscendentalInstructions) * costly;
  const double looping = g.keep() == Keep::registers
                             ? 0
                             : 3 * sweeps / (std::min<double>(s.unroll, steps) * s.rows_per_thread);
  const double lanes_at_once =
      gpu ? 1 : std::min(s.vector, p.target.vector_bytes / p.compute_bytes);
  const double step = each_lane * s.vector / lanes_at_once + looping + (gpu ? 6 : 0);

  const double joined = gpu ? s.group : g.step_lanes();
  const double join =
      p.stage.rows.over == 0
          ? 0
          : std::log2(joined) * (s.combine == Combine::tree ? 10 : 3) * (online ? 4 : 1) + 10;
  const double tile =
      (steps * step + join * std::max(sweeps - 1, 1.0) * (gpu ? g.row_lanes() : 1)) * s.group *
      s.splits;
  return tile * static_cast<double>(g.tiles()) / std::max<double>(p.rows * p.length, 1);
}

}  // namespace

NamedFigures HardwareFeatures::named() const {
  return {{"occupancy", occupancy},
          {"waves", waves},
          {"sector_efficiency", sector_efficiency},
          {"bytes_in_flight", bytes_in_flight},
          {"registers", registers},
          {"traffic", traffic},
          {"instructions", instructions}};
}

HardwareFeatures find_features(const Geometry& g) {
  const Schedule& s = g.schedule;
  const StageProfile& p = g.profile;
  const bool gpu = p.target.is_gpu();
  const bool along_kept = s.vector_axis == VectorAxis::kept;
  const double blocks = std::max<double>(g.blocks(), 1);
  const double resident = static_cast<double>(gpu ? g.resident_blocks() : 1) * p.target.units;
  const double threads = std::min(blocks, resident) * g.threads() / p.target.units;

  const double steps = std::max<double>(g.steps_per_thread(), 1);
  const double batch = g.keep() == Keep::registers ? steps : std::min<double>(s.unroll, steps);
  // Threads past the end of a row, or past the last row, load nothing.
  const double busy = std::max<double>(g.tiles() * g.steps(), 1) /
                      (blocks * g.threads() * s.rows_per_thread * steps);
  const int neighbours = !gpu         ? (along_kept ? s.rows_per_thread : 64)
                         : along_kept ? s.rows
                                      : s.group;
  const bool unit_stride = (along_kept ? p.kept_stride : p.reduced_stride) <= 1;
  const double run = (unit_stride ? neighbours * s.vector : 1) * p.element_bytes;

  return {.occupancy = threads / p.target.threads_per_unit,
          .waves = blocks / resident,
          .sector_efficiency = std::min(1.0, run / (gpu ? kSectorBytes : kFullAlignment)),
          .bytes_in_flight =
              (gpu ? threads * busy : 1) * batch * s.rows_per_thread * s.vector * p.element_bytes,
          .registers = static_cast<double>(g.registers()),
          .traffic = traffic(g, resident),
          .instructions = instructions(g)};
}

}  // namespace warpfold
