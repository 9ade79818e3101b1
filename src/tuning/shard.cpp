#include "tuning/shard.hpp"

#include <algorithm>
#include <numeric>

#include "base/numbers.hpp"

namespace warpfold {

std::vector<std::size_t> shard_problems(const std::vector<int>& costs, Shard shard) {
  if (shard.number > std::ssize(costs)) return {};
  std::vector<std::size_t> order(costs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t p) { return std::pair(-costs[p], p); });

  std::vector<std::vector<std::size_t>> parts(std::min<std::size_t>(shard.count, costs.size()));
  std::vector<std::int64_t> loads(parts.size());
  for (const std::size_t p : order) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += costs[p];
    parts[lightest - loads.begin()].push_back(p);
  }
  for (std::vector<std::size_t>& part : parts) std::ranges::sort(part);
  std::ranges::sort(parts);
  return parts[shard.number - 1];
}

std::vector<ConfigId> shard_configs(std::size_t size, ConfigId default_config, Shard shard) {
  std::vector<ConfigId> others(size);
  std::iota(others.begin(), others.end(), 0);
  if (shard.count == 1) return others;
  std::erase(others, default_config);
  // Without the shuffle, a shard could miss some values of the last knobs altogether.
  Random(0).shuffle(others);
  std::vector<ConfigId> own = {default_config};
  for (std::int64_t i = 0; i < std::ssize(others); ++i) {
    if (i % shard.count == shard.number - 1) own.push_back(others[i]);
  }
  std::ranges::sort(own);
  return own;
}

std::int64_t shard_trials(std::int64_t trials, Shard shard) {
  const std::int64_t others = trials - 1;
  return 1 + others / shard.count + (shard.number <= others % shard.count ? 1 : 0);
}

}  // namespace warpfold
