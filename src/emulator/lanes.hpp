#pragma once

#include <cstdint>

#include "emulator/scheduler.hpp"

// Emulates the instructions that move values between the lanes of a warp, each as its vendor
// defines it. They are called by the running thread. Reading from a lane that does not execute the
// instruction is a fault.
namespace warpfold::emulator {

enum class ShuffleMode { up, down, butterfly, index };

// PTX's shfl.sync. `control` holds the clamp in bits 0 to 4 and the segment mask in bits 8 to 12.
std::uint64_t shuffle_sync(Scheduler& scheduler, const Site& site, ShuffleMode mode,
                           std::uint32_t members, std::uint64_t value, int operand, int control);

// The mask of the active lanes whose predicate is true.
Lanes ballot(Scheduler& scheduler, const Site& site, bool predicate);

std::uint64_t read_lane(Scheduler& scheduler, const Site& site, std::uint64_t value, int lane);
std::uint64_t read_first_lane(Scheduler& scheduler, const Site& site, std::uint64_t value);

std::uint64_t ds_bpermute(Scheduler& scheduler, const Site& site, int address, std::uint64_t value);
std::uint64_t ds_swizzle(Scheduler& scheduler, const Site& site, std::uint64_t value, int pattern);

struct Dpp {
  int control;
  int row_mask;
  int bank_mask;
  bool zero_out_of_range;  // bound_ctrl
};

std::uint64_t update_dpp(Scheduler& scheduler, const Site& site, std::uint64_t old,
                         std::uint64_t value, Dpp dpp);

// permlanex16. A row is 16 lanes. `selectors` has four bits for each, which pick its source in the
// other row of the pair.
std::uint64_t permute_across_rows(Scheduler& scheduler, const Site& site, std::uint64_t value,
                                  std::uint64_t selectors);

// permlane64, which does nothing in a wave of 32.
std::uint64_t swap_halves(Scheduler& scheduler, const Site& site, std::uint64_t value);

}  // namespace warpfold::emulator
