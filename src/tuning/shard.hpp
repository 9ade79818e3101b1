#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "space/table.hpp"

// Parts of one command's work, for processes that do not talk to each other.
namespace warpfold {

struct Shard {
  std::int64_t number = 1;  // From 1.
  std::int64_t count = 1;
};

// Where work is divided, a problem with ranges counts as so many exact ones.
inline constexpr int kRangeCost = 4;

// The positions of the shard's problems, in rising order. The shards' costs are about equal, and
// they are numbered by their first problems, so with a shard for each problem the nth has the nth.
std::vector<std::size_t> shard_problems(const std::vector<int>& costs, Shard shard);

// Of `size` configs, in rising order. Every shard has the default, and no other config is in two.
std::vector<ConfigId> shard_configs(std::size_t size, ConfigId default_config, Shard shard);

// Of a problem's trials, likewise: the default's, and a part of the others.
std::int64_t shard_trials(std::int64_t trials, Shard shard);

}  // namespace warpfold
