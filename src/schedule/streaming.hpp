#pragma once

#include <cstdint>

#include "target/target.hpp"

// What the CPU's memory system rewards. The cost estimates and the generated code both ask.
namespace warpfold {

// The hardware prefetches only within one.
inline constexpr std::int64_t kPageBytes = 4096;

// A smaller output gets no streaming stores. It is better left in the cache, for its next reader.
inline std::int64_t most_cached_output_bytes(const Target& target) {
  return target.cache_bytes / 16;
}

// A run of stores that ends inside a cache line must be this long to repay that line.
inline constexpr std::int64_t kLeastStreamedRaggedRun = 8 << 10;

}  // namespace warpfold
