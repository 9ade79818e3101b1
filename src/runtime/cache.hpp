#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "runtime/fork.hpp"
#include "runtime/prepared.hpp"

// Caches prepared plans, so that a repeated call does not choose and load a kernel again.
namespace warpfold {

// A set-associative cache of fixed size, since a service may see any number of shapes. A call's
// hash picks a set, which has its own lock and evicts its least recently used plan.
class PlanCache {
 public:
  static constexpr std::size_t kSets = 512;
  static constexpr std::size_t kWays = 8;

  struct Key {
    std::size_t op;
    std::uint64_t context;
    const PrepareCall& call;
  };

  // Null on a miss. It does not allocate.
  Prepared::Handle find(const Key& key);
  // The caller must hold loading_mutex.
  void add(const Key& key, Prepared::Handle plan);

 private:
  struct Way {
    std::uint64_t hash = 0;
    std::uint64_t used = 0;
    std::vector<std::uint64_t> words;
    Prepared::Handle plan;
  };
  struct alignas(64) Set {
    ForkSafeLock mutex;
    std::uint64_t clock = 0;
    std::array<Way, kWays> ways;
  };

  std::array<Set, kSets> sets_;
};

}  // namespace warpfold
