#pragma once

#include "space/definition.hpp"
#include "target/target.hpp"

// The cost estimate of the tiled and nested families, from the work that a schedule does.
namespace warpfold {

// Each of these is an estimate, for the whole stage.
struct Roofline {
  double least_bytes = 1;  // What any schedule must move.
  double bytes = 0;        // What this one moves to and from memory.
  double cycles = 0;       // Of one CPU core, or of one multiprocessor, for all the instructions.
  double blocks = 1;
  int threads = 1;
  int launches = 1;
  double registers = 0;        // Per thread, in 32-bit words.
  double shared_bytes = 0;     // Per block.
  double bytes_in_flight = 0;  // Per GPU thread.
  bool prefetches = false;     // Whether the CPU's memory works while it computes.

  // The time, relative to that of moving `least_bytes`.
  double cost(const Target& target) const;
  NamedFigures named() const;
};

// The registers that each of a block's threads may use.
std::int64_t register_limit(const Target& target, int threads);

}  // namespace warpfold
