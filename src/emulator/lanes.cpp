#include "emulator/lanes.hpp"

#include <fmt/core.h>

#include <bit>
#include <optional>

namespace warpfold::emulator {
namespace {

constexpr int kRow = 16;          // DPP and permlane work on rows of this many lanes.
constexpr int kRowShare = 0x150;  // The first of the DPP controls that came with gfx10.

std::uint64_t take(const Scheduler& scheduler, const Site& site, Meeting meeting, int source) {
  const Grid& grid = scheduler.grid();
  const bool in_warp = source >= 0 && source < grid.warp;
  if (in_warp && (meeting.active >> source & 1) != 0) return meeting.values[source];
  const bool exists = in_warp && scheduler.thread() - scheduler.lane() + source < grid.threads;
  throw scheduler.make_fault(FaultKind::inactive_lane, site,
                             fmt::format("lane {} reads lane {}, which {}", scheduler.lane(),
                                         source, exists ? "takes no part" : "does not exist"));
}

std::uint64_t permute(Scheduler& scheduler, const Site& site, std::uint64_t value, int source) {
  return take(scheduler, site, scheduler.converge(site, value), source);
}

int shuffle_source(ShuffleMode mode, int lane, int operand, int control) {
  const int segment = control >> 8 & 31;
  const int first = lane & segment;
  const int bound = first | (control & 31 & ~segment);
  operand &= 31;
  if (mode == ShuffleMode::up) return lane - operand >= bound ? lane - operand : lane;
  const int source = mode == ShuffleMode::down        ? lane + operand
                     : mode == ShuffleMode::butterfly ? lane ^ operand
                                                      : first | (operand & ~segment);
  return source <= bound ? source : lane;
}

int quad_source(int lane, int selectors) { return (lane & ~3) | (selectors >> 2 * (lane & 3) & 3); }

// The source's place in the row, which a shift may put outside it. Nothing for an unknown control.
std::optional<int> dpp_source(int place, int control) {
  const int amount = control & 15;
  if (control >= 0 && control <= 0xff) return quad_source(place, control);
  if (control > 0x100 && control <= 0x10f) return place + amount;         // row_shl
  if (control > 0x110 && control <= 0x11f) return place - amount;         // row_shr
  if (control > 0x120 && control <= 0x12f) return (place - amount) & 15;  // row_ror
  if (control == 0x140) return place ^ 15;                                // row_mirror
  if (control == 0x141) return place ^ 7;                                 // row_half_mirror
  if (control >= 0x150 && control <= 0x15f) return amount;                // row_share
  if (control >= 0x160 && control <= 0x16f) return place ^ amount;        // row_xmask
  return std::nullopt;
}

EmulatorFault unknown_pattern(const Scheduler& scheduler, const Site& site, int pattern) {
  return scheduler.make_fault(FaultKind::unknown_intrinsic, site,
                              fmt::format("the emulator has no model of pattern {:#x}", pattern));
}

// LLVM encodes a DPP pattern without asking whether the processor has it.
void require_generation(const Scheduler& scheduler, const Site& site, int first) {
  const std::optional<int> generation = scheduler.grid().gfx;
  if (generation.value_or(first) >= first) return;
  throw scheduler.make_fault(
      FaultKind::unknown_intrinsic, site,
      fmt::format("it needs gfx{} or later; the kernel is for gfx{}", first, *generation));
}

}  // namespace

std::uint64_t shuffle_sync(Scheduler& scheduler, const Site& site, ShuffleMode mode,
                           std::uint32_t members, std::uint64_t value, int operand, int control) {
  const int source = shuffle_source(mode, scheduler.lane(), operand, control);
  return take(scheduler, site, scheduler.meet(site, members, value), source);
}

Lanes ballot(Scheduler& scheduler, const Site& site, bool predicate) {
  const Meeting meeting = scheduler.converge(site, predicate ? 1 : 0);
  Lanes votes = 0;
  for (int lane = 0; lane < scheduler.grid().warp; ++lane) {
    votes |= (meeting.values[lane] & 1) << lane;
  }
  return votes & meeting.active;
}

std::uint64_t read_lane(Scheduler& scheduler, const Site& site, std::uint64_t value, int lane) {
  // The hardware takes the index from a scalar register.
  if (const auto first = static_cast<int>(read_first_lane(scheduler, site, lane)); first != lane) {
    throw scheduler.make_fault(
        FaultKind::inactive_lane, site,
        fmt::format("all lanes must name one source, but they name {} and {}", first, lane));
  }
  return permute(scheduler, site, value, lane);
}

std::uint64_t read_first_lane(Scheduler& scheduler, const Site& site, std::uint64_t value) {
  const Meeting meeting = scheduler.converge(site, value);
  return meeting.values[std::countr_zero(meeting.active)];
}

// The hardware wraps an address past the wave. Here that is a fault, as it means a wrong wave size.
std::uint64_t ds_bpermute(Scheduler& scheduler, const Site& site, int address,
                          std::uint64_t value) {
  const Grid& grid = scheduler.grid();
  const int source = address >> 2;
  if (grid.warp == 64 && (grid.gfx == 10 || grid.gfx == 11) && (source ^ scheduler.lane()) >= 32) {
    throw scheduler.make_fault(
        FaultKind::inactive_lane, site,
        fmt::format("lane {} reads lane {}, but gfx{} permutes each half of a wave apart",
                    scheduler.lane(), source, *grid.gfx));
  }
  return permute(scheduler, site, value, source);
}

std::uint64_t ds_swizzle(Scheduler& scheduler, const Site& site, std::uint64_t value, int pattern) {
  const int lane = scheduler.lane();
  if (pattern >> 8 == 0x80) return permute(scheduler, site, value, quad_source(lane, pattern));
  if (pattern >> 15 != 0) throw unknown_pattern(scheduler, site, pattern);
  const int place = ((lane & pattern) | pattern >> 5) ^ pattern >> 10;
  return permute(scheduler, site, value, (lane & 32) | (place & 31));
}

std::uint64_t update_dpp(Scheduler& scheduler, const Site& site, std::uint64_t old,
                         std::uint64_t value, Dpp dpp) {
  const int row = scheduler.lane() / kRow;
  const int place = scheduler.lane() % kRow;
  const std::optional<int> source = dpp_source(place, dpp.control);
  if (!source) throw unknown_pattern(scheduler, site, dpp.control);
  if (dpp.control >= kRowShare) require_generation(scheduler, site, 10);
  const Meeting meeting = scheduler.converge(site, value);
  if ((dpp.row_mask >> row & 1) == 0 || (dpp.bank_mask >> place / 4 & 1) == 0) return old;
  if (*source < 0 || *source >= kRow) return dpp.zero_out_of_range ? 0 : old;
  return take(scheduler, site, meeting, row * kRow + *source);
}

std::uint64_t permute_across_rows(Scheduler& scheduler, const Site& site, std::uint64_t value,
                                  std::uint64_t selectors) {
  require_generation(scheduler, site, 10);
  const int row = scheduler.lane() / kRow;
  const auto place = static_cast<int>(selectors >> 4 * (scheduler.lane() % kRow) & 15);
  return permute(scheduler, site, value, (row ^ 1) * kRow + place);
}

std::uint64_t swap_halves(Scheduler& scheduler, const Site& site, std::uint64_t value) {
  require_generation(scheduler, site, 11);
  return permute(scheduler, site, value, (scheduler.lane() ^ 32) % scheduler.grid().warp);
}

}  // namespace warpfold::emulator
