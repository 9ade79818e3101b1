// Whole searches with the real worker, on kernels and a device that misbehave.

#include <gmock/gmock.h>
#include <unistd.h>

#include <random>
#include <set>

#include "base/files.hpp"
#include "deploy/lookup.hpp"
#include "kernels/generated/generated.hpp"
#include "log/merge.hpp"
#include "measure/host.hpp"
#include "measure/statistics.hpp"
#include "tuning/finalists.hpp"
#include "tuning/one_problem.hpp"
#include "tuning/tune.hpp"

namespace warpfold::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class Faults : public ::testing::Test {
 protected:
  static constexpr const char* kChosen = "stream=loads";

  Faults() { std::filesystem::create_directories(folder); }
  ~Faults() override { std::filesystem::remove_all(folder); }

  TuneResult run(const std::string& word, int trials = 12, const std::string& chosen = kChosen) {
    const Processes processes{{{WARPFOLD_WORKER, marker, word, chosen}},
                              {{WARPFOLD_WORKER, marker}},
                              1,
                              Seconds(word == "hang" || word == "dead-frozen" ? 1 : timeout)};
    return tune_one(space, machine, processes,
                    {.log = log, .cache = Cache::warm, .strategy = "random", .trials = trials},
                    on_trial);
  }

  std::vector<Trial> logged() const { return Log::open_for_reading(log).trials(1); }
  static bool is_chosen(const Trial& trial) {
    return trial.config.find(kChosen) != std::string::npos;
  }

  Answer look_up() const { return lookup(log, space, {}, machine, Cache::warm); }

  std::function<void(const TuneProgress&)> on_trial = [](const TuneProgress&) {};
  double timeout = 60;
  const std::filesystem::path folder = ::testing::TempDir() + "faults-" + std::to_string(getpid());
  const std::filesystem::path log = folder / "log.db";
  const std::string marker = folder / "marker";
  const Operator op = load_operator("sum");
  const Machine machine{find_target("nvptx:sm_90"), DeviceInfo{.is_cpu = true}, "Made up"};
  const KernelSpace space{make_generated(op), problem_of(op, contiguous(DType::f32, {3, 5})),
                          machine.target};
};

TEST_F(Faults, AKernelThatIsOnlyFastWins) { EXPECT_TRUE(is_chosen(*run("fast").summary.best)); }

struct Misdeed {
  const char* word;
  Status status;
  const char* cause;
};

void PrintTo(const Misdeed& misdeed, std::ostream* out) { *out << misdeed.word; }

class BadCandidates : public Faults, public ::testing::WithParamInterface<Misdeed> {};

TEST_P(BadCandidates, AreLoggedWithTheirCauseAndNeverWin) {
  const auto [word, status, cause] = GetParam();
  const TuneResult result = run(word);
  EXPECT_EQ(result.measured, 12);
  EXPECT_EQ(result.summary.best->outcome.time_us, 20);
  EXPECT_EQ(Log::open_for_reading(log).summary(1).best->config, result.summary.best->config);
  ASSERT_GT(std::ranges::count_if(logged(), is_chosen), 1);
  for (const Trial& trial : logged()) {
    EXPECT_EQ(trial.outcome.status, is_chosen(trial) ? status : Status::correct);
    EXPECT_EQ(trial.outcome.time_us.has_value(), !is_chosen(trial));
    EXPECT_THAT(trial.outcome.message, HasSubstr(is_chosen(trial) ? cause : ""));
  }
}

INSTANTIATE_TEST_SUITE_P(
    That, BadCandidates,
    ::testing::Values(Misdeed{"crash", Status::runtime, "killed by signal 9"},
                      Misdeed{"hang", Status::timeout, "no answer in 1 s"},
                      Misdeed{"sticky", Status::runtime, "an illegal address"},
                      Misdeed{"spoils", Status::runtime, "out of resources"},
                      Misdeed{"overrun", Status::correctness, "past its end"},
                      Misdeed{"scribble", Status::correctness, "the input x was changed"},
                      Misdeed{"idle", Status::correctness, "y[0] was not written"},
                      Misdeed{"zero", Status::runtime, "a time of 0 us"},
                      Misdeed{"negative", Status::runtime, "a time of -10 us"},
                      Misdeed{"instant", Status::runtime, "faster than its memory allows"},
                      Misdeed{"late-spoils", Status::runtime, "out of resources"},
                      Misdeed{"late-crash", Status::runtime, "killed by signal 9"},
                      Misdeed{"late-idle", Status::correctness, "y[0] was not written"},
                      Misdeed{"late-zero", Status::runtime, "a time of 0 us"}));

class DeadDevices : public Faults, public ::testing::WithParamInterface<const char*> {};

TEST_P(DeadDevices, EndTheRunAndNoScheduleIsBlamed) {
  EXPECT_THAT([&] { run(GetParam()); },
              ThrowsMessage<DeviceLost>(HasSubstr("the device has stopped working")));
  const auto before = std::ssize(logged());
  EXPECT_GT(before, 0);
  std::filesystem::remove(marker);
  const TuneResult result = run("fast");
  EXPECT_EQ(result.reused, before);
  EXPECT_EQ(result.summary.counts[static_cast<int>(Status::correct)], 12);
}

INSTANTIATE_TEST_SUITE_P(That, DeadDevices,
                         ::testing::Values("dead-gone", "dead-frozen", "dead-refusing", "dead-idle",
                                           "dead-clock"));

TEST_F(Faults, AResumedRunKnowsADeadDeviceByWhatTheLogSaysWasRight) {
  run("fast", 4);
  write_file(marker, "dead-refusing");
  EXPECT_THROW(run("fast"), DeviceLost);
  EXPECT_EQ(logged().size(), 4);
}

TEST_F(Faults, FailuresFromBeforeAnythingWorkedAreTriedAgainOnceItDoes) {
  write_file(marker, "dead-refusing");
  EXPECT_THAT(why_no_best(run("fast").summary, log),
              HasSubstr("12 runtime, such as: out of resources"));
  const TuneResult still = run("fast", 14);
  EXPECT_EQ(still.reused, 12);
  EXPECT_EQ(still.measured, 2);
  std::filesystem::remove(marker);
  const TuneResult mended = run("fast");
  EXPECT_EQ(mended.measured, 12);
  EXPECT_EQ(mended.summary.counts[static_cast<int>(Status::correct)], 12);
  EXPECT_EQ(logged().size(), 12);
}

TEST_F(Faults, ADefaultThatFailsInTheFinalIsNotItsOwnCanary) {
  const TuneResult result = run("late-crash", 12, space.format(space.default_config()));
  EXPECT_EQ(result.summary.default_trial->outcome.status, Status::runtime);
  EXPECT_EQ(result.summary.counts[static_cast<int>(Status::correct)], 11);
}

TEST_F(Faults, ADefaultThatSpoilsTheProcessCostsOnlyItselfAndIsTriedOnceMore) {
  const std::string untuned = space.format(space.default_config());
  EXPECT_EQ(run("spoils", 12, untuned).summary.counts[static_cast<int>(Status::correct)], 11);
  EXPECT_EQ(run("spoils", 12, untuned).measured, 1);
  EXPECT_EQ(run("spoils", 12, untuned).measured, 0);
}

TEST_F(Faults, ACompilerThatStaysBrokenEndsTheRunAndNoScheduleIsBlamed) {
  run("fast", 4);
  write_file(marker + ".compiler", "");
  EXPECT_THAT([&] { run("fast"); },
              ThrowsMessage<DeviceLost>(HasSubstr("the compiler has stopped working")));
  EXPECT_EQ(logged().size(), 4);
}

TEST_F(Faults, AShorterTimeoutCostsNoFinishedTrial) {
  run("fast", 6);
  timeout = 1e-9;
  EXPECT_GE(run("fast", 9).summary.counts[static_cast<int>(Status::correct)], 6);
}

TEST_F(Faults, TheFailuresOfADeadNodeDoNotOutrankWhatAnotherFoundRight) {
  write_file(marker, "dead-refusing");
  run("fast", 4);
  const std::vector others = {folder / "dead.db"};
  std::filesystem::rename(log, others[0]);
  std::filesystem::remove(marker);
  run("fast", 4);
  merge_logs(log, others);
  EXPECT_EQ(Log::open_for_reading(log).summary(1).counts[static_cast<int>(Status::correct)], 4);
}

TEST_F(Faults, AWrongResultIsNeverForgiven) {
  EXPECT_FALSE(run("idle", 3, "=").summary.best);
  EXPECT_FALSE(run("fast", 3, "=").summary.best);
}

TEST_F(Faults, RepeatedRunsKeepTheirWinnerAmongEquals) {
  const TuneResult first = run("jitter");
  ASSERT_TRUE(is_chosen(*first.summary.best));
  for (int again = 1; again <= 10; ++again) {
    write_file(marker + ".seed", std::to_string(again));
    const TuneResult next = run("jitter", 12 + again);
    ASSERT_EQ(next.measured, 1);
    EXPECT_EQ(next.summary.best->config, first.summary.best->config);
    EXPECT_FALSE(next.noisy);
  }
}

TEST_F(Faults, ScatteredSamplesAreCalledNoisy) { EXPECT_TRUE(run("wild", 12, "=").noisy); }

TEST_F(Faults, AKillFromOutsideCondemnsNothingInATrialOrAFinal) {
  write_file(marker + ".kill", "");
  on_trial = [&](const TuneProgress&) { write_file(marker + ".kill", ""); };
  const TuneResult result = run("fast");
  EXPECT_FALSE(std::filesystem::exists(marker + ".kill"));
  EXPECT_EQ(result.summary.counts[static_cast<int>(Status::correct)], 12);
  EXPECT_EQ(Log::open_for_reading(log).trials_since_final(1), 0);
}

TEST_F(Faults, NoiseIsRememberedUntilAQuietRunHasTimedTheLeadersAgain) {
  write_file(marker + ".noisy", "");
  EXPECT_TRUE(run("fast", 8).noisy);
  const Answer disturbed = look_up();
  EXPECT_TRUE(disturbed.noisy);
  EXPECT_GT(disturbed.time_us, 50);

  EXPECT_TRUE(run("fast", 8).noisy);
  EXPECT_EQ(look_up().time_us, disturbed.time_us);

  std::filesystem::remove(marker + ".noisy");
  const TuneResult quiet = run("fast", 8);
  EXPECT_FALSE(quiet.noisy);
  EXPECT_EQ(quiet.measured, 0);
  EXPECT_EQ(quiet.summary.default_trial->outcome.time_us, 20);
  EXPECT_FALSE(look_up().noisy);
  EXPECT_EQ(look_up().time_us, 10);

  // Nothing is left to do, so no worker is needed.
  write_file(marker, "dead-gone");
  EXPECT_FALSE(run("fast", 8).noisy);
}

TEST_F(Faults, ALoneNoisyTrialIsTimedAgainForLongEnoughToTell) {
  write_file(marker + ".noisy", "");
  run("fast", 1);
  Log::open_for_writing(log).mark_noisy(1);
  EXPECT_TRUE(run("fast", 1).noisy);
  EXPECT_TRUE(look_up().noisy);
  std::filesystem::remove(marker + ".noisy");
  EXPECT_FALSE(run("fast", 1).noisy);
  EXPECT_EQ(look_up().time_us, 20);
}

TEST(Final, HasTheLeadersOfNoisyRunsBesideThoseOfQuietOnes) {
  std::vector<Trial> trials;
  for (int i = 1; i <= 6; ++i) {
    trials.push_back({std::to_string(i), std::to_string(i), {.time_us = i}});
    trials.back().noisy = i > 3;
  }
  std::string chosen;
  for (const Trial& trial : choose_finalists(trials, std::nullopt, 2)) chosen += trial.config;
  EXPECT_EQ(chosen, "1245");
}

TEST(Final, OfEqualsHasOneWinnerInFreshLogsToo) {
  std::mt19937 random(1);
  const auto timed = [&](const std::string& config, double mean_us) {
    std::vector<double> times(31);
    for (double& time : times) time = std::normal_distribution(mean_us, 0.03 * mean_us)(random);
    return Trial{.config = config, .outcome = summarize(times), .is_default = config == "default"};
  };
  const auto wins_of_first = [&](double second_us) {
    int wins = 0;
    for (int run = 0; run < 200; ++run) {
      wins += choose_winner(
                  std::vector{timed("default", 20), timed("b", second_us), timed("a", 10)}) == 2;
    }
    return wins;
  };
  EXPECT_GE(wins_of_first(10), 198);
  EXPECT_EQ(wins_of_first(9.2), 0);
}

}  // namespace
}  // namespace warpfold::testing
