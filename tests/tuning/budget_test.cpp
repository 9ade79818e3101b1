// The policy alone, on made-up gains.

#include "tuning/workload/budget.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <vector>

#include "base/numbers.hpp"
#include "tuning/workload/budget_watch.hpp"

namespace warpfold {
namespace {

constexpr SearchOutlook kPlain{
    .weight_us = 100, .headroom = 0.5, .trials = 10, .per_trial = Seconds(0.1)};

// Whether it is chosen over the plain one, which wins a tie.
bool is_preferred(const auto& change) {
  std::vector outlooks = {kPlain, kPlain};
  change(outlooks[1]);
  return choose_slice(outlooks, Seconds(60)).value().outlook == 1;
}

TEST(Budget, GoesToWhatSavesMostForEachSecond) {
  EXPECT_FALSE(is_preferred([](SearchOutlook&) {}));
  EXPECT_TRUE(is_preferred([](SearchOutlook& p) { p.weight_us = 110; }));
  EXPECT_TRUE(is_preferred([](SearchOutlook& p) { p.headroom = 0.6; }));
  EXPECT_TRUE(is_preferred([](SearchOutlook& p) { p.recent_gain = 0.05; }));
  EXPECT_TRUE(is_preferred([](SearchOutlook& p) { p.trials = 5; }));
  EXPECT_TRUE(is_preferred([](SearchOutlook& p) { p.per_trial = Seconds(0.05); }));
  EXPECT_FALSE(is_preferred([](SearchOutlook& p) {
    p.weight_us = 110;
    p.overhead = Seconds(1);
  }));
}

TEST(Budget, ASliceFitsWithItsOverheadOrIsNotGiven) {
  std::vector outlooks = {kPlain, kPlain};
  outlooks[0].weight_us = 1e6;
  outlooks[0].overhead = Seconds(2);
  EXPECT_EQ(choose_slice(outlooks, Seconds(60))->length, Seconds(4));
  EXPECT_EQ(choose_slice(outlooks, Seconds(3))->length, Seconds(1));
  EXPECT_EQ(choose_slice(outlooks, Seconds(2))->outlook, 1);
  EXPECT_FALSE(choose_slice(outlooks, Seconds(0.05)));
  EXPECT_FALSE(choose_slice({}, Seconds(60)));
  EXPECT_EQ(choose_slice({&kPlain, 1}, Seconds(60))->length, Seconds(60));
}

TEST(Budget, AKernelAtTheCopysSpeedKeepsSomeHeadroom) {
  EXPECT_DOUBLE_EQ(headroom(100, 25), 0.75);
  EXPECT_DOUBLE_EQ(headroom(100, 130), 0.1);
  EXPECT_DOUBLE_EQ(headroom(100, std::nullopt), 1);
}

TEST(Budget, OnlyTheLatestTrialsCountAsRecent) {
  std::vector<double> best_us = {100, 80};
  best_us.resize(17, 80);
  EXPECT_DOUBLE_EQ(recent_gain(best_us), 0.2);
  best_us.push_back(80);
  EXPECT_EQ(recent_gain(best_us), 0);
  EXPECT_EQ(recent_gain({}), 0);
}

TEST(Budget, AnOverrunIsAnnouncedBeforeItHappens) {
  const auto warning = [](double budget, double elapsed, double start, bool is_required) {
    return warn_of_overrun(Seconds(budget), Seconds(elapsed),
                           {"waiting", is_required, Seconds(start)})
        .value_or("");
  };
  EXPECT_EQ(warning(3, 1.4, 0, true), "");
  EXPECT_THAT(
      warning(3, 1.5, 0, true),
      ::testing::StartsWith("--seconds 3 may not be enough: the run has spent 1.5 s on waiting"));
  EXPECT_EQ(warning(0.001, 0.5, 0, true), "") << "a second late is on time";
  EXPECT_EQ(warning(60, 65, 0, false), "");
  EXPECT_EQ(warning(60, 66, 0, false), "--seconds 60 is not enough: the run is still waiting");
}

// Each trial draws a time between the default's and one that may be well above the floor.
class MadeUpSearch {
 public:
  explicit MadeUpSearch(std::uint64_t seed) : random_(seed) {}

  void search(Seconds length) {
    for (int i = 0; i < static_cast<int>(length / per_trial_ + 1e-9); ++i) {
      const double time_us = std::lerp(optimum_us_, default_us_, std::sqrt(draw()));
      best_us_.push_back(std::min(best_us_.back(), time_us));
    }
  }

  SearchOutlook outlook() const {
    return {best_us_.back(), headroom(best_us_.back(), floor_us_), recent_gain(best_us_),
            std::ssize(best_us_), per_trial_};
  }
  double missed_us() const { return best_us_.back() - optimum_us_; }

 private:
  double draw() { return static_cast<double>(random_.below(1000)) / 1000; }

  Random random_;
  const double floor_us_ = std::pow(1000, draw());
  const double default_us_ = floor_us_ * (1 + 3 * draw());
  const double optimum_us_ = std::lerp(floor_us_, default_us_, draw() / 2);
  const Seconds per_trial_{0.05 + 0.1 * draw()};
  std::vector<double> best_us_ = {default_us_};
};

TEST(Budget, MissesLessThanEqualSharesAndSpendsNoMore) {
  constexpr int kProblems = 12;
  constexpr Seconds kBudget{30};
  double missed_us = 0;
  double missed_by_equal_us = 0;
  for (int workload = 0; workload < 40; ++workload) {
    std::vector<MadeUpSearch> searches;
    for (int p = 0; p < kProblems; ++p) {
      MadeUpSearch equal = searches.emplace_back(workload * kProblems + p);
      equal.search(kBudget / kProblems);
      missed_by_equal_us += equal.missed_us();
    }
    Seconds left = kBudget;
    for (;;) {
      std::vector<SearchOutlook> outlooks;
      for (const MadeUpSearch& search : searches) outlooks.push_back(search.outlook());
      const std::optional<Slice> slice = choose_slice(outlooks, left);
      if (!slice) break;
      searches[slice->outlook].search(slice->length);
      left -= slice->length;
    }
    EXPECT_THAT(left.count(), ::testing::AllOf(::testing::Ge(0), ::testing::Lt(0.15)));
    for (const MadeUpSearch& search : searches) missed_us += search.missed_us();
  }
  EXPECT_LT(missed_us, 0.85 * missed_by_equal_us);
}

}  // namespace
}  // namespace warpfold
