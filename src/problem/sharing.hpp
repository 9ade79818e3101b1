#pragma once

// Chooses, from a launch's work, how the CPU's threads divide its blocks.
namespace warpfold {

struct Launch;
struct Problem;

// The choices, from the smallest problems to the largest.
enum class Sharing {
  none,       // The caller runs them all, and finishes before another thread would wake.
  evenly,     // Equal static shares: the least overhead, and each thread's data stays in its cache.
  on_demand,  // Likewise, but a thread that has finished takes pieces of the others' shares.
};

Sharing sharing_of(const Launch& launch, const Problem& problem);

}  // namespace warpfold
