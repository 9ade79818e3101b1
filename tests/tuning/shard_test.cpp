#include "tuning/shard.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <utility>

#include "base/numbers.hpp"

namespace warpfold {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

TEST(Shards, OfProblemsAreDisjointCompleteAndBalanced) {
  for (int size = 1; size <= 20; ++size) {
    std::vector<int> costs(size, 1);
    std::fill_n(costs.begin(), size / 3, 4);
    Random(size).shuffle(costs);
    for (int count = 1; count <= size + 2; ++count) {
      std::vector<int> seen(size);
      std::vector<int> loads(count);
      for (int number = 1; number <= count; ++number) {
        const std::vector<std::size_t> own = shard_problems(costs, {number, count});
        for (const std::size_t p : own) {
          ++seen[p];
          loads[number - 1] += costs[p];
        }
        if (count < size || number > size) continue;
        EXPECT_THAT(own, ElementsAre(number - 1));
      }
      EXPECT_THAT(seen, Each(1));
      EXPECT_LE(std::ranges::max(loads) - std::ranges::min(loads), std::ranges::max(costs));
    }
  }
}

TEST(Shards, OfASpaceShareOnlyTheDefaultAndHaveATrialForEachConfig) {
  constexpr ConfigId kDefault = 5;
  for (const int count : {1, 2, 7, 150}) {
    std::vector<int> seen(100);
    for (int number = 1; number <= count; ++number) {
      const std::vector<ConfigId> own = shard_configs(100, kDefault, {number, count});
      for (const ConfigId config : own) ++seen[config];
      EXPECT_EQ(own.size(), shard_trials(100, {number, count}));
    }
    EXPECT_EQ(std::exchange(seen[kDefault], 1), count);
    EXPECT_THAT(seen, Each(1));
  }
}

}  // namespace
}  // namespace warpfold
