#pragma once

#include <atomic>
#include <functional>
#include <span>
#include <string>

#include "base/process.hpp"
#include "base/threads.hpp"
#include "emulator/emulator.hpp"
#include "kernels/compiler_pool.hpp"
#include "measure/worker.hpp"
#include "problem/problem.hpp"
#include "target/machine.hpp"

// The processes behind a search or a check: hidden subcommands of the program itself.
namespace warpfold {

struct Processes {
  Launcher compiler;
  Launcher worker;
  int jobs = 1;         // How many compile, or emulate, at once.
  Seconds timeout{10};  // For one candidate on the device.
  // For timing: one for each of the machine's cards, which locks it. `assign` sees to one at least.
  std::vector<Launcher> workers;
};

// The running program must pass its arguments to serve_if_asked first of all. For Runner::device,
// the machine must have one.
Processes own_processes(const Machine& machine, Runner runner, const Problem& problem,
                        const std::atomic<bool>* stop = nullptr);

// Returns only if the arguments, which follow the program's name, are not a hidden subcommand.
void serve_if_asked(std::span<const std::string> arguments);

// Throws InputError for a target that the emulator cannot run.
EmulatorLimits emulator_limits(const Target& target);

}  // namespace warpfold
