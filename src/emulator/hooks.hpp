#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "emulator/memory.hpp"
#include "emulator/scheduler.hpp"

namespace warpfold::emulator {

// The state of one launch, which a rewritten kernel passes to every hook.
struct Launch {
  Scheduler* scheduler = nullptr;
  Memory* memory = nullptr;
};

// A host function that a rewritten kernel calls, as `u64 (Launch*, Site*, u64...)`. Each operand
// and the result travel as their bits, zero-extended.
struct Hook {
  std::uintptr_t address = 0;
  int operands = 0;
  bool converges = false;  // It acts on whichever lanes come to it together.
};

// An intrinsic that only moves bits is listed without its type suffix.
std::optional<Hook> find_intrinsic(std::string_view name);

// For PTX that has no intrinsic, or none in CUDA C. State spaces in `text` make no difference.
std::optional<Hook> find_assembly(std::string text);

Hook access_hook();    // (pointer, size, iteration) at an AccessSite; gives the host's address.
Hook require_hook();   // (condition): a trap unless it holds.
Hook converge_hook();  // (): lets the rest of the warp catch up.
Hook fence_hook();     // (space, releases, acquires)

// What the host's code generator calls for conversions that the host has no instruction for.
struct Libcall {
  const char* name;
  std::uintptr_t address;
};

std::span<const Libcall> libcalls();

}  // namespace warpfold::emulator
