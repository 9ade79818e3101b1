#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "emulator/memory.hpp"
#include "emulator/scheduler.hpp"

// Hooks are the host functions that an emulated kernel calls in place of its memory accesses and
// GPU intrinsics.
namespace warpfold::emulator {

// The state of one launch, which a rewritten kernel passes to every hook.
struct Launch {
  Scheduler* scheduler = nullptr;
  Memory* memory = nullptr;
};

// A hook's signature is `u64 (Launch*, Site*, u64...)`. Operands and the result are passed as their
// bits, zero-extended.
struct Hook {
  std::uintptr_t address = 0;
  int operands = 0;
  bool converges = false;  // It involves whichever lanes of the warp reach it together.
};

// An intrinsic that only moves bits, such as readlane, is looked up without its type suffix.
std::optional<Hook> find_intrinsic(std::string_view name);

// For inline PTX, which is used where LLVM or CUDA C has no intrinsic. The state spaces
// .shared::cta and .shared::cluster in `text` are ignored.
std::optional<Hook> find_assembly(std::string text);

Hook access_hook();    // (pointer, size, iteration) at an AccessSite: returns a host address.
Hook require_hook();   // (condition): faults if it is false.
Hook converge_hook();  // (): lets the rest of the warp catch up.
Hook fence_hook();     // (space, releases, acquires)

// Conversions of f16 and bf16, which LLVM calls when the host has no instruction for them.
struct Libcall {
  const char* name;
  std::uintptr_t address;
};

std::span<const Libcall> libcalls();

}  // namespace warpfold::emulator
