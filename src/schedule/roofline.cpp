#include "schedule/roofline.hpp"

#include <algorithm>
#include <cmath>

namespace warpfold {
namespace {

// Round figures for one CPU core.
constexpr double kCoreBytesPerCycle = 5;
constexpr double kCoreLaunchCycles = 6000;
constexpr double kCoreBlockCycles = 60;

// Likewise, for one multiprocessor of a recent GPU.
constexpr double kUnitBytesPerCycle = 13;
constexpr double kUnitLaunchCycles = 2500;
constexpr double kUnitBytesInFlight = 24 << 10;  // To reach its share of the bandwidth.
constexpr double kUnitWarps = 8;                 // To keep its schedulers busy.

double cpu_cycles(const Roofline& work, const Target& target) {
  const double memory = work.bytes / kCoreBytesPerCycle;
  const double compute = work.cycles + kCoreBlockCycles * work.blocks;
  const double exposed = work.prefetches ? 0.25 : 0.6;
  // Cores differ in speed from moment to moment, so about a part of a block is left over at the
  // end.
  const double rounds = std::ceil(work.blocks / target.units) + 0.15;
  return (std::max(memory, compute) + exposed * std::min(memory, compute)) * rounds / work.blocks +
         kCoreLaunchCycles * (work.launches - 1);
}

double gpu_cycles(const Roofline& work, const Target& target) {
  double resident = static_cast<double>(target.threads_per_unit) / work.threads;
  if (target.registers_per_unit > 0)
    resident = std::min(resident, target.registers_per_unit / (work.registers * work.threads));
  if (work.shared_bytes > 0 && target.shared_per_unit > 0)
    resident = std::min(resident, static_cast<double>(target.shared_per_unit) / work.shared_bytes);
  const double rounds = std::ceil(work.blocks / target.units);
  const double threads = std::clamp(std::floor(resident), 1.0, rounds) * work.threads;
  const double memory = work.bytes / kUnitBytesPerCycle *
                        std::hypot(1, kUnitBytesInFlight / (threads * work.bytes_in_flight));
  const double compute = work.cycles * std::hypot(1, kUnitWarps * target.warp / threads);
  // The tie-breaker favours blocks of 4 warps.
  return std::hypot(memory, compute) * rounds / work.blocks *
             (1 + 0.01 * std::abs(std::log2(work.threads / (4.0 * target.warp)))) +
         kUnitLaunchCycles * (work.launches - 1);
}

}  // namespace

double Roofline::cost(const Target& target) const {
  const bool gpu = target.is_gpu();
  const double least = least_bytes / (gpu ? kUnitBytesPerCycle : kCoreBytesPerCycle) / target.units;
  // The logarithm keeps a stage that computes much within the range of the other costs.
  return 1 + std::log2(1 + (gpu ? gpu_cycles : cpu_cycles)(*this, target) / least);
}

NamedFigures Roofline::named() const {
  return {{"blocks", blocks},
          {"registers", registers},
          {"traffic", bytes / least_bytes},
          {"cycles_per_byte", cycles / least_bytes}};
}

std::int64_t register_limit(const Target& target, int threads) {
  if (target.registers_per_unit == 0) return target.max_registers;
  return std::min(target.max_registers, target.registers_per_unit / threads);
}

}  // namespace warpfold
