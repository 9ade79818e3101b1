#include "search/strategy.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <tuple>

#include "base/error.hpp"

namespace warpfold {
namespace {

// Knobs of 6 values, of which the first two must agree in parity, so that neither can step alone.
ConfigTable constrained_table(std::size_t knobs) {
  ConfigTable table{
      std::vector(knobs, TableKnob{"", {"1", "2", "3", "4", "5", "6"}, {1, 2, 3, 4, 5, 6}})};
  std::vector<ConfigTable::Position> row(knobs);
  for (std::size_t k = 0; k < knobs;) {
    if (row[0] % 2 == row[1] % 2) {
      table.positions.insert(table.positions.end(), row.begin(), row.end());
      table.ranking.push_back(table.ranking.size());
    }
    for (k = 0; k < knobs && ++row[k] == 6; ++k) row[k] = 0;
  }
  return table;
}

// A bowl whose bottom, of time 10, is far from the best-ranked configs. Part of the space fails.
Outcome outcome_of(const ConfigTable& table, ConfigId config) {
  const auto row = table.row(config);
  if (row[2] == 5) return {Status::runtime};
  double time = 10;
  for (const int position : row) time += std::abs(position - 3);
  return {.time_us = time};
}

std::vector<ConfigId> play(Strategy& strategy, const ConfigTable& table, std::size_t trials) {
  std::vector<ConfigId> tried;
  while (tried.size() < trials) {
    const std::vector<ConfigId> batch = strategy.propose(4);
    if (batch.empty()) break;
    for (const ConfigId config : batch) {
      strategy.observe(config, outcome_of(table, config));
      tried.push_back(config);
    }
  }
  return tried;
}

TEST(Strategies, ProposeEachUnobservedConfigOnce) {
  const ConfigTable table = constrained_table(3);
  for (const std::string_view name : strategy_names()) {
    const auto strategy = find_strategy(name)(table, {1, 50});
    for (const ConfigId logged : {0, 1}) strategy->observe(logged, outcome_of(table, logged));
    std::vector<ConfigId> tried = play(*strategy, table, 1000);
    std::ranges::sort(tried);
    EXPECT_EQ(tried, std::vector(table.ranking.begin() + 2, table.ranking.end())) << name;
  }
}

TEST(ModelSearch, ProposesEachConfigOnceWithPriorsWhateverIsPending) {
  const ConfigTable table = constrained_table(3);
  Prior prior;
  for (const ConfigId config : table.ranking)
    prior.push_back(10 / outcome_of(table, config).time_us.value_or(1e9));
  for (const std::size_t batch : {1, 7, 200}) {
    const auto strategy = make_model_strategy(table, {.trials = 50, .priors = {prior}});
    std::vector<ConfigId> tried;
    for (std::vector<ConfigId> pending; tried.size() < table.size();) {
      const std::vector<ConfigId> next = strategy->propose(batch);
      ASSERT_EQ(next.size(), std::min(batch, table.size() - tried.size()));
      for (const ConfigId config : pending) strategy->observe(config, outcome_of(table, config));
      tried.insert(tried.end(), next.begin(), next.end());
      pending = next;
    }
    EXPECT_THAT(strategy->propose(1), ::testing::IsEmpty());
    std::ranges::sort(tried);
    EXPECT_EQ(tried, table.ranking) << batch;
  }
}

TEST(Strategies, FollowTheSeed) {
  const ConfigTable table = constrained_table(4);
  for (const std::string_view name : {"model", "evolution", "random", "local"}) {
    const auto trials = [&](std::uint64_t seed) {
      return play(*find_strategy(name)(table, {seed, 60}), table, 60);
    };
    EXPECT_EQ(trials(1), trials(1)) << name;
    EXPECT_NE(trials(1), trials(2)) << name;
  }
  EXPECT_THROW(find_strategy("annealing"), InputError);
}

// Past 256 trials a refit takes many choices, and a log may bring more than a posterior has room
// for.
TEST(ModelSearch, GoesOnThroughLongRefitsAndManyOutcomesAtOnce) {
  const ConfigTable table = constrained_table(5);
  const auto trials = [&] {
    const auto strategy = make_model_strategy(table, {1, 2000});
    std::vector<ConfigId> tried = play(*strategy, table, 8);
    for (ConfigId logged = 0; logged < 300; ++logged) {
      if (std::ranges::count(tried, logged) > 0) continue;
      strategy->observe(logged, outcome_of(table, logged));
      tried.push_back(logged);
    }
    for (const ConfigId config : play(*strategy, table, 120)) tried.push_back(config);
    return tried;
  };
  const std::vector<ConfigId> tried = trials();
  EXPECT_GE(tried.size(), 420);
  EXPECT_EQ(std::set(tried.begin(), tried.end()).size(), tried.size());
  EXPECT_THAT(tried,
              ::testing::Contains(::testing::ResultOf(
                  [&](ConfigId config) { return outcome_of(table, config).time_us; }, 10.0)));
  EXPECT_EQ(trials(), tried);
}

TEST(LocalSearch, OpensWithDifferentValues) {
  const ConfigTable table = constrained_table(6);
  std::set<int> values;
  for (const ConfigId config : make_local_strategy(table, {0, 40})->propose(6)) {
    values.insert(table.row(config)[3]);
  }
  EXPECT_EQ(values.size(), 6);
}

TEST(LocalSearch, FindsTheOneBestOf23328ConfigsIn150Trials) {
  const ConfigTable table = constrained_table(6);
  for (const std::uint64_t seed : {0, 1, 2, 3, 4}) {
    double best = 100;
    for (const ConfigId config : play(*make_local_strategy(table, {seed, 150}), table, 150)) {
      best = std::min(best, outcome_of(table, config).time_us.value_or(best));
    }
    EXPECT_EQ(best, 10) << "seed " << seed;
  }
}

TEST(CoverPairs, HasEveryPairInFewConfigs) {
  const ConfigTable table = constrained_table(5);
  const auto pairs_of = [&](const std::vector<ConfigId>& configs) {
    std::set<std::tuple<int, int, int, int>> pairs;
    for (const ConfigId config : configs) {
      for (int a = 0; a < 5; ++a) {
        for (int b = 0; b < a; ++b) pairs.emplace(a, table.row(config)[a], b, table.row(config)[b]);
      }
    }
    return pairs;
  };
  const std::vector<ConfigId> cover = cover_pairs(table, 0);
  EXPECT_EQ(pairs_of(cover), pairs_of(table.ranking));
  EXPECT_LE(cover.size(), 60);
}

}  // namespace
}  // namespace warpfold
