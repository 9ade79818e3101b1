#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "space/table.hpp"

// Divides one command's work into shards, for processes that do not talk to each other. Every shard
// computes the same division.
namespace warpfold {

struct Shard {
  std::int64_t number = 1;  // From 1.
  std::int64_t count = 1;
};

// When problems are divided, a shape range counts as this many exact problems.
inline constexpr int kRangeCost = 4;

// The indices of the shard's problems, in ascending order. All shards get about the same total
// cost. They are ordered by their first problems, so with one shard per problem, shard n gets
// problem n.
std::vector<std::size_t> shard_problems(const std::vector<int>& costs, Shard shard);

// The shard's part of `size` configs, in ascending order. Every shard gets the default, and every
// other config goes to exactly one.
std::vector<ConfigId> shard_configs(std::size_t size, ConfigId default_config, Shard shard);

// The shard's trial budget: one for the default, and its part of the rest of `trials`.
std::int64_t shard_trials(std::int64_t trials, Shard shard);

}  // namespace warpfold
