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

// How to start the child processes of a search or a check: the compilers and the workers. They are
// hidden subcommands of the running program.
namespace warpfold {

struct Processes {
  Launcher compiler;
  Launcher worker;
  int jobs = 1;         // How many compile or emulate at once.
  Seconds timeout{10};  // For one candidate on the device.
  // The workers that time candidates, one for each of the machine's GPUs, which it locks.
  // make_tuning_task ensures that there is at least one.
  std::vector<Launcher> workers;
};

// Launchers that start the running program, which must therefore call serve_if_asked before
// anything else. For Runner::device, the machine must have a device.
Processes own_processes(const Machine& machine, Runner runner, const Problem& problem,
                        const std::atomic<bool>* stop = nullptr);

// If the arguments (without the program's name) are a hidden subcommand, runs it and never returns.
void serve_if_asked(std::span<const std::string> arguments);

// Throws InputError for a target that the emulator cannot run.
EmulatorLimits emulator_limits(const Target& target);

}  // namespace warpfold
