#include "tuning/tune.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "base/error.hpp"
#include "kernels/generated/generated.hpp"
#include "kernels/task.hpp"
#include "schedule/spaces.hpp"
#include "space/configs.hpp"
#include "tuning/check.hpp"
#include "tuning/one_problem.hpp"
#include "tuning/transfer.hpp"

namespace warpfold {
namespace {

using ::testing::HasSubstr;
using Words = std::vector<std::string>;

KernelSpace space_of(const Extents& shape, const Target& target, std::int64_t axis = -1) {
  const Operator op = load_operator("softmax");
  return {make_generated(op),
          warpfold::bind(op.signature, {.layouts = {{"x", contiguous(DType::f32, shape)}},
                                        .axes = Extents{axis}}),
          target};
}

class Search : public ::testing::Test {
 protected:
  Search() { std::filesystem::create_directories(folder); }
  ~Search() override { std::filesystem::remove_all(folder); }

  Launcher child(const std::string& role, const Words& faults = {}) {
    Words command = {WARPFOLD_CHILD, role, folder / "journal"};
    command.insert(command.end(), faults.begin(), faults.end());
    return {command, &stop};
  }

  TuneResult run(std::optional<std::int64_t> trials, const std::string& strategy = "random") {
    return tune_one(space, machine, processes, {.log = log, .strategy = strategy, .trials = trials},
                    [&](const TuneProgress& now) { stop = now.done == stop_after; });
  }

  std::vector<Trial> logged(const TuneResult& result) const {
    return Log::open_for_reading(log).trials(result.summary.id);
  }

  Words journal() const {
    Words lines;
    std::ifstream in(folder / "journal");
    for (std::string line; std::getline(in, line);) lines.push_back(line);
    return lines;
  }

  const std::filesystem::path folder = ::testing::TempDir() + "search-" + std::to_string(getpid());
  const std::filesystem::path log = folder / "log.db";
  std::atomic<bool> stop = false;
  std::int64_t stop_after = 0;
  Machine machine{find_target("cpu:avx2"), DeviceInfo{.is_cpu = true}, "Made-up CPU"};
  KernelSpace space = space_of({4096, 1024}, machine.target);
  Processes processes{child("compiler"), child("worker"), 3, Seconds(60)};
};

TEST_F(Search, RunsTheDefaultFirstAndResumesWithoutRepeats) {
  machine.device->is_cpu = false;
  const TuneResult first = run(10);
  EXPECT_EQ(first.measured, 10);
  EXPECT_EQ(first.summary.copy_gbps, 12.5);
  EXPECT_EQ(logged(first)[0].config, space.format(space.default_config()));
  EXPECT_TRUE(logged(first)[0].is_default);
  EXPECT_EQ(logged(first)[0].resources.registers, 32);

  const TuneResult second = run(25, "local");
  EXPECT_EQ(second.reused, 10);
  EXPECT_EQ(second.measured, 15);
  EXPECT_EQ(logged(second).size(), 25);  // The log would drop a repeat.

  const std::size_t requests = journal().size();
  EXPECT_EQ(run(25).measured, 0);
  EXPECT_EQ(journal().size(), requests);
}

TEST_F(Search, MeasuresEqualCodeOnceAndCrownsTheFastest) {
  const TuneResult result = run(std::nullopt, "exhaustive");
  EXPECT_EQ(result.measured, count_configs(space));
  std::set<std::string> codes;
  for (const Trial& trial : logged(result)) codes.insert(trial.code);
  EXPECT_LT(codes.size(), count_configs(space));
  EXPECT_EQ(std::ranges::count(journal(), "worker begins"), codes.size());
  EXPECT_EQ(result.summary.best->outcome.time_us, 121);
}

TEST_F(Search, HoldsTheFinalThatAKilledRunMissed) {
  stop_after = 12;
  const TuneResult killed = run(12);
  ASSERT_TRUE(killed.interrupted);
  EXPECT_EQ(Log::open_for_reading(log).trials_since_final(killed.summary.id), 12);
  stop = false;
  EXPECT_EQ(run(12).measured, 0);
  EXPECT_EQ(Log::open_for_reading(log).trials_since_final(killed.summary.id), 0);
}

constexpr std::string_view kTwoStages = R"toml(name = "margins"
inputs = ["x[m, n]"]
outputs = ["y[m]", "z[n]"]
compute = ["y[m] = sum(n: x[m, n])", "z[n] = sum(m: x[m, n])"]
)toml";

KernelSpace two_stages(const Target& target, char second = 'z') {
  std::string source(kTwoStages);
  std::ranges::replace(source, 'z', second);
  const Operator op = parse_operator(source, "margins.toml");
  return {make_generated(op),
          warpfold::bind(op.signature, {.layouts = {{"x", contiguous(DType::f32, {64, 256})}}}),
          target};
}

TEST_F(Search, SharesTheBudgetAmongStagesAndTriesEachScheduleOnce) {
  space = two_stages(machine.target);
  const auto schedules_of = [&](const TuneResult& result, std::size_t stage) {
    std::set<KnobValues> seen;
    for (const Trial& trial : logged(result)) seen.insert(space.parse(trial.config)[stage]);
    return seen.size();
  };
  stop_after = 6;
  run(15);
  stop = false;
  const TuneResult resumed = run(15, "local");
  EXPECT_EQ(resumed.measured, 9);
  EXPECT_EQ(schedules_of(resumed, 0), 8);
  EXPECT_EQ(schedules_of(resumed, 1), 8);

  // Other names make no other operator.
  space = two_stages(machine.target, 'w');
  const TuneResult whole = run(std::nullopt, "exhaustive");
  EXPECT_EQ(whole.reused, 15);
  EXPECT_EQ(whole.measured, count_configs(space) - 15);
  EXPECT_EQ(logged(whole).size(), count_configs(space));
  EXPECT_EQ(whole.summary.best->outcome.time_us, 2 * 121);
}

TEST_F(Search, StartsFromWhatANearbyShapeFound) {
  // What is fastest for the scripted worker, and is not the default.
  const auto is_best = [&](const Trial& trial) { return trial.outcome.time_us == 121; };
  space = space_of({4096, 4000}, machine.target);
  ASSERT_FALSE(is_best(logged(run(40, "model"))[0]));
  space = space_of({2048, 4100}, machine.target);
  EXPECT_TRUE(is_best(logged(run(2, "model"))[1]));
}

TEST_F(Search, TakesWhatAnOperatorFoundBeforeAnEditAsAHint) {
  space = space_of({4096, 4000}, machine.target);
  ASSERT_NE(logged(run(40, "model"))[0].outcome.time_us, 121);
  std::string source = space.provider().file().source;
  source.insert(source.rfind("exp("), "2 * ");
  space = KernelSpace(parse_provider({source, "edited.toml"}), space.problem(), machine.target);
  const TuneResult edited = run(2, "model");
  EXPECT_EQ(edited.reused, 0);
  EXPECT_EQ(logged(edited)[1].outcome.time_us, 121);
}

TEST_F(Search, LearnsOfEachStageFromOtherDevicesButNotFromItself) {
  space = two_stages(machine.target);
  run(21);
  const auto priors_of = [&](std::size_t stage) {
    return priors_from_log(Log::open_for_reading(log), make_task(space, {}, machine, Cache::cold),
                           space, stage,
                           make_table(space.stages()[stage], space.stages()[stage].configs()));
  };
  EXPECT_TRUE(priors_of(0).empty());
  machine.name = "Another CPU";
  space = two_stages(machine.target, 'w');
  for (const std::size_t stage : {0, 1}) {
    EXPECT_GE(std::ranges::count_if(priors_of(stage).at(0), [](float speed) { return speed > 0; }),
              10);
  }
}

TEST_F(Search, StopsByItselfWithNoBudgetAndThenHasNothingToResume) {
  const TuneResult first = run(std::nullopt, "model");
  EXPECT_LT(first.measured, std::min(kDefaultTrials, count_configs(space)));
  EXPECT_EQ(first.summary.best->outcome.time_us, 121);
  EXPECT_EQ(run(std::nullopt, "model").measured, 0);
}

TEST_F(Search, ListsAndCoversEachStage) {
  space = two_stages(machine.target);
  const std::vector<Config> listed = list_configs(space);
  EXPECT_EQ(std::set(listed.begin(), listed.end()).size(), count_configs(space));
  EXPECT_EQ(listed.size(), count_configs(space));

  const std::vector<Config> covering = covering_configs(space, 0);
  EXPECT_EQ(covering.front(), space.default_config());
  const auto pairs_of = [](const std::vector<Config>& configs, std::size_t stage) {
    std::set<std::tuple<std::size_t, int, std::size_t, int>> pairs;
    for (const Config& config : configs) {
      const KnobValues& values = config[stage];
      for (std::size_t a = 0; a < values.size(); ++a) {
        for (std::size_t b = 0; b < values.size(); ++b) pairs.emplace(a, values[a], b, values[b]);
      }
    }
    return pairs;
  };
  for (const std::size_t stage : {0, 1})
    EXPECT_EQ(pairs_of(covering, stage), pairs_of(listed, stage));
}

KernelSpace vast_space() {
  std::string source = load_operator("sum").source + "\n[space]\n";
  for (const auto& [knob, most] : {std::pair("rows", 4096),
                                   {"splits", 4096},
                                   {"unroll", 64},
                                   {"rows_per_thread", 16},
                                   {"prefetch", 64},
                                   {"waves", 4}}) {
    source += fmt::format("{} = [", knob);
    for (int value = 1; value <= most; ++value) source += fmt::format("{},", value);
    source += "]\n";
  }
  const Operator op = parse_operator(source, "vast.toml");
  return {make_generated(op),
          warpfold::bind(op.signature, {.layouts = {{"x", contiguous(DType::f32, {65536, 1024})}}}),
          find_target("cpu:avx2")};
}

TEST_F(Search, ReachesPastTheSampleOfASpaceTooLargeToList) {
  space = vast_space();
  const Space& stage = space.stages()[0];
  ASSERT_FALSE(stage.is_listed());
  EXPECT_THROW(run(std::nullopt, "exhaustive"), InputError);
  EXPECT_EQ(run(30, "local").measured, 30);
  const TuneResult result = run(90, "model");
  EXPECT_EQ(result.reused, 30);
  EXPECT_EQ(logged(result).size(), 90);
  EXPECT_EQ(result.summary.best->outcome.time_us, 121);
  int outside = 0;
  for (const Trial& trial : logged(result)) {
    EXPECT_TRUE(stage.holds(space.parse(trial.config)[0]));
    outside += stage.find(space.parse(trial.config)[0]) ? 0 : 1;
  }
  EXPECT_GT(outside, 0);
}

TEST_F(Search, ShardsOfASpaceTooLargeToListShareOnlyTheDefault) {
  space = vast_space();
  TuneResult result;
  for (const int number : {1, 2}) {
    result = tune_one(space, machine, processes,
                      {.log = log, .strategy = "local", .trials = 41, .shard = {number, 2}},
                      [](const TuneProgress&) {});
  }
  EXPECT_EQ(logged(result).size(), 41);
}

TEST_F(Search, NeverCompilesWhileTheCpuIsTimed) {
  run(40);
  int compiling = 0;
  int timing = 0;
  for (const std::string& line : journal()) {
    (line.starts_with("worker") ? timing : compiling) += line.ends_with("begins") ? 1 : -1;
    ASSERT_EQ(timing * compiling, 0);
  }
  EXPECT_GE(std::ranges::count(journal(), "compiler ends"), 40);
}

TEST_F(Search, GoesOnPastCrashesInCompilersAndTheWorker) {
  processes.compiler = child("compiler", {"crash", "unroll=1"});
  processes.worker = child("worker", {"crash", "unroll=2"});
  const TuneResult result = run(30);
  std::set<Status> seen;
  for (const Trial& trial : logged(result)) {
    const int unroll = parse_schedule(trial.config).unroll;
    EXPECT_EQ(trial.outcome.status, unroll == 1   ? Status::compile
                                    : unroll == 2 ? Status::runtime
                                                  : Status::correct);
    seen.insert(trial.outcome.status);
  }
  EXPECT_EQ(seen.size(), 3);
  EXPECT_EQ(parse_schedule(result.summary.best->config).unroll, 4);
}

TEST_F(Search, AHungCompilerCostsOneSchedule) {
  CompilerPool compilers(child("compiler", {"hang", "unroll=2"}), 1, Seconds(3));
  const Outcome hung = compilers.compile(space, space.parse("unroll=2")).failure;
  EXPECT_EQ(hung.status, Status::timeout);
  EXPECT_THAT(hung.message, HasSubstr("the compiler gave no answer"));
  EXPECT_TRUE(compilers.compile(space, space.parse("unroll=4")).candidate);
}

TEST_F(Search, ATrialThatOutlastsTheBudgetIsAbandonedAndNotBlamed) {
  const Words faults = {"hang", "unroll=2", "hang", "unroll=4"};
  for (const bool in_compiler : {true, false}) {
    std::filesystem::remove(log);
    processes = {child("compiler", in_compiler ? faults : Words()),
                 child("worker", in_compiler ? Words() : faults), 3, Seconds(60)};
    const TuneResult result = tune_one(space, machine, processes,
                                       {.log = log, .strategy = "random", .seconds = Seconds(1)},
                                       [](const TuneProgress&) {});
    EXPECT_FALSE(result.interrupted);
    EXPECT_TRUE(result.summary.best);
    for (const Trial& trial : logged(result)) EXPECT_EQ(trial.outcome.status, Status::correct);
  }
}

TEST_F(Search, StopsWhenAskedAndKeepsWhatItHas) {
  stop_after = 7;
  const TuneResult result = run(100);
  EXPECT_TRUE(result.interrupted);
  EXPECT_EQ(logged(result).size(), 7);
  EXPECT_TRUE(result.summary.best);
}

TEST_F(Search, MakesNoLogIfTheWorkerCannotStart) {
  processes.worker = {{"/bin/false"}};
  EXPECT_THROW(run(5), NoResult);
  EXPECT_FALSE(exists(log));
}

TEST_F(Search, ACrashFailsOnlyItsOwnCheck) {
  processes.worker = child("worker", {"crash", "unroll=2"});
  const std::vector<Config> configs = {space.parse("unroll=1"), space.parse("unroll=2"),
                                       space.parse("unroll=4")};
  std::vector<Status> statuses;
  for (const Outcome& outcome :
       check_configs(space, {}, configs, Runner::emulator, processes, 0, [](auto&, auto&) {
       }).outcomes) {
    statuses.push_back(outcome.status);
  }
  EXPECT_EQ(statuses, std::vector({Status::correct, Status::runtime, Status::correct}));
}

}  // namespace
}  // namespace warpfold
