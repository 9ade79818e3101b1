#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "emulator/emulator.hpp"
#include "emulator/mapping.hpp"
#include "emulator/program.hpp"

// Runs one kernel launch on the emulator.
namespace warpfold::emulator {

struct Allocation {
  explicit Allocation(std::size_t bytes) : mapping(bytes) {}

  Mapping mapping;
  Traffic traffic;
};

// What an emulator's buffers and modules share.
struct Machine {
  EmulatorLimits limits;
  std::unordered_map<const Buffer*, Allocation> allocations;
  std::vector<std::int64_t> chosen_blocks;
};

// Checks the launch against the machine and the kernel, then runs its clusters one by one.
void launch(Machine& machine, const Program& program, const Dispatch& dispatch);

}  // namespace warpfold::emulator
