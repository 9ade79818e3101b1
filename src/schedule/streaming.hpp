#pragma once

#include <cstdint>

#include "target/target.hpp"

// When the CPU gains from non-temporal stores. The cost estimate and the generated code both ask.
namespace warpfold {

// A smaller output is better left in the cache, for whatever reads it next.
inline std::int64_t most_cached_output_bytes(const Target& target) {
  return target.cache_bytes / 16;
}

// A run of stores that ends inside a cache line must be this long to repay that line.
inline constexpr std::int64_t kLeastStreamedRaggedRun = 8 << 10;

}  // namespace warpfold
