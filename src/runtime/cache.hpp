#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "runtime/fork.hpp"
#include "runtime/prepared.hpp"

namespace warpfold {

// The plans that were asked for lately. It has a fixed size, since a service may meet new shapes
// without end. A call's hash picks a set, which has its own lock and drops its stalest plan.
class PlanCache {
 public:
  static constexpr std::size_t kSets = 512;
  static constexpr std::size_t kWays = 8;

  struct Key {
    std::size_t op;
    std::uint64_t context;
    const PrepareCall& call;
  };

  // Null if there is none. It allocates nothing.
  Prepared::Handle find(const Key& key);
  // With loading_mutex held.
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
