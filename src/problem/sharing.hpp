#pragma once

// Chooses, from a problem's size, how the CPU's threads divide a launch's blocks.
namespace warpfold {

struct Problem;

// The choices, from the smallest problems to the largest.
enum class Sharing {
  none,       // The caller runs them all, and finishes before another thread would wake.
  evenly,     // Equal static shares: the least overhead, and each thread's data stays in its cache.
  on_demand,  // Small pieces from a queue, so that a slow core or a long segment delays no others.
};

Sharing sharing_of(const Problem& problem);

}  // namespace warpfold
