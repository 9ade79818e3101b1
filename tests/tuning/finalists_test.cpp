#include "tuning/finalists.hpp"

#include <gmock/gmock.h>

#include "measure/statistics.hpp"

namespace warpfold {
namespace {

using ::testing::ElementsAre;

Trial trial(const std::string& config, double time_us, double spread_us = 0) {
  return {.config = config,
          .code = config.substr(0, 1),
          .outcome = {.time_us = time_us, .spread_us = spread_us, .samples = 9},
          .is_default = config == "default"};
}

TEST(Final, HasTheIncumbentTheDefaultAndTheFastestDistinctCode) {
  std::vector<std::string> configs;
  for (const Trial& finalist : choose_finalists({trial("default", 50),
                                                 trial("1", 1),
                                                 trial("1 again", 1.5),
                                                 trial("2", 2),
                                                 trial("3", 3),
                                                 trial("4", 4),
                                                 trial("5", 5),
                                                 trial("6", 6),
                                                 trial("old", 70),
                                                 {"failed"}},
                                                "old")) {
    configs.push_back(finalist.config);
  }
  EXPECT_THAT(configs, ElementsAre("old", "default", "1", "2", "3", "4", "5"));
}

TEST(Final, GoesOnWhileALargeLeadIsInDoubt) {
  const auto timed = [](double time_us, double spread_us) {
    return Outcome{.time_us = time_us, .spread_us = spread_us, .samples = 7};
  };
  EXPECT_TRUE(is_undecided({timed(176, 36), timed(133, 23)}));
  EXPECT_FALSE(is_undecided({timed(176, 3), timed(133, 2)}));
  EXPECT_FALSE(is_undecided({timed(176, 36), timed(174, 23)}));
}

TEST(Final, KeepsTheIncumbentUnlessItIsBeatenByMoreThanTheNoise) {
  const auto winner = [](const std::vector<Trial>& finalists) { return choose_winner(finalists); };
  EXPECT_EQ(winner({trial("old", 100, 3), trial("default", 120), trial("new", 97, 3)}), 0);
  EXPECT_EQ(winner({trial("old", 100, 0.3), trial("default", 120), trial("new", 97, 0.3)}), 2);
  EXPECT_EQ(winner({trial("old", 100), trial("new", 99.9)}), 0);
  EXPECT_EQ(winner({trial("old", 100, 3), trial("default", 99, 3)}), 1);
  EXPECT_EQ(winner({{"old"}, trial("new", 97)}), 1);
  EXPECT_EQ(winner({{"old"}, {"new"}}), std::nullopt);
}

}  // namespace
}  // namespace warpfold
