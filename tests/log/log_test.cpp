#include <limits>

#include "log/database.hpp"
#include "log/fixture.hpp"

namespace warpfold {
namespace {

using testing::ElementsAre;

TEST_F(LogTest, KeepsEveryFieldOfATrialAndATask) {
  const std::string message("'); DROP TABLE trials; --\0\xff", 27);
  {
    Log log = Log::open_for_writing(path);
    const RunId run = log.add_run(log.add_task(softmax_task()),
                                  {.seed = std::numeric_limits<std::uint64_t>::max()});
    log.add_trial(run,
                  {"vector=4", "c0de", {Status::correct, "", 1.5, 0.25, 9}, {32, 0, 8}, 7, true});
    log.add_trial(run,
                  {.config = "vector=2", .outcome = {Status::timeout, message}, .in_doubt = true});
  }
  const Log log = Log::open_for_reading(path);
  const TaskId id = log.find_task(softmax_task().key).value();
  const std::vector<Trial> trials = log.trials(id);
  ASSERT_EQ(trials.size(), 2);
  using testing::FieldsAre;
  const auto none = std::nullopt;
  EXPECT_THAT(trials[0], FieldsAre("vector=4", "c0de", FieldsAre(Status::correct, "", 1.5, 0.25, 9),
                                   FieldsAre(32, 0, 8), 7, true, false, false));
  EXPECT_THAT(trials[1], FieldsAre("vector=2", "", FieldsAre(Status::timeout, message, none, 0, 0),
                                   FieldsAre(none, none, none), 0, false, true, false));
  EXPECT_THAT(log.summary(id).task,
              FieldsAre(FieldsAre("00aa", "m=4096,n=1024 f32", "cold", "nvptx", "Test GPU", "sm_90",
                                  132, 1),
                        "softmax", "4096x1024 f32 axis 1", ElementsAre(4096, 1024), 32'000'000,
                        softmax_task().traits));
  EXPECT_THAT(log.summary(id).counts, ElementsAre(1, 0, 0, 0, 0, 1));
}

TEST_F(LogTest, EachPartOfTheKeyMakesAnotherTaskButTheNameDoesNot) {
  Log log = Log::open_for_writing(path);
  std::vector<Task> tasks(9, softmax_task());
  tasks[1].key.meaning = "11bb";
  tasks[2].key.problem = "m=1";
  tasks[3].key.cache = "warm";
  tasks[4].key.backend = "cuda";
  tasks[5].key.device = "Other GPU";
  tasks[6].key.units = 16;
  tasks[7].key.generator = 2;
  tasks[8].key.arch = "sm_100";
  for (Task& task : tasks) {
    EXPECT_EQ(log.find_task(task.key), std::nullopt);
    const TaskId id = log.add_task(task);
    task.op = "renamed";
    EXPECT_EQ(log.add_task(task), id);
  }
  EXPECT_EQ(log.summaries().size(), 9);
  std::vector<TaskId> ids;
  log.for_each_task_size("00aa", std::nullopt, [&](const TaskSize& task) {
    ids.push_back(task.id);
    EXPECT_EQ(task.sizes, softmax_task().sizes);
  });
  int visited = 0;
  log.for_each_task(ids, 0, [&](TaskId, const Task& task) {
    ++visited;
    EXPECT_EQ(task.traits, softmax_task().traits);
  });
  EXPECT_EQ(visited, 8);
}

TEST_F(LogTest, ARepeatedConfigKeepsItsFirstOutcome) {
  Log log = Log::open_for_writing(path);
  log.add_trial(start_run(log), timed("a=1", 5));
  log.add_trial(start_run(log), timed("a=1", 3));
  ASSERT_EQ(log.trials(1).size(), 1);
  EXPECT_EQ(log.trials(1)[0].outcome.time_us, 5);
}

TEST_F(LogTest, OnlyItsColumnPutsATrialInDoubt) {
  Log log = Log::open_for_writing(path);
  const RunId run = start_run(log);
  log.add_trial(run,
                {.config = "a=1", .outcome = {Status::runtime, "\n(No schedule had worked yet.)"}});
  for (const char* config : {"a=2", "a=3"}) {
    log.add_trial(run, {.config = config, .outcome = {Status::runtime}, .in_doubt = true});
  }
  log.add_trial(run, timed("a=1", 1));
  log.add_trial(run, timed("a=2", 2));
  log.forget_doubtful(1);
  EXPECT_THAT(log.summary(1).counts, ElementsAre(1, 0, 0, 1, 0, 0));
  EXPECT_EQ(log.summary(1).best.value().config, "a=2");
}

TEST_F(LogTest, ATaskIsNoisyIfTheRunThatChoseItsWinnerWas) {
  Log log = Log::open_for_writing(path);
  const auto is_noisy = [&] {
    EXPECT_EQ(Database(path, Access::read).run("SELECT noisy FROM best"), log.summary(1).noisy);
    return log.summary(1).noisy;
  };
  const RunId busy = start_run(log);
  log.add_trial(busy, timed("a=1", 5));
  EXPECT_FALSE(is_noisy());
  log.mark_noisy(busy);
  EXPECT_TRUE(is_noisy());
  log.add_final(start_run(log), {{"a=1", 3}}, "a=1");
  EXPECT_FALSE(is_noisy());
  EXPECT_TRUE(log.trials(1).at(0).noisy);
  log.add_final(busy, {{"a=1", 6}}, "a=1");
  EXPECT_TRUE(is_noisy());
}

TEST_F(LogTest, AUseIsTheLatestOfItsNameWhateverTheClockSays) {
  Log log = Log::open_for_writing(path);
  const TaskId task = log.add_task(softmax_task());
  log.add_use({task, "own", "8x8", "first", "eps=1"});
  log.add_use({task, "own", "8x8", "second", ""});
  Database(path, Access::write).execute("UPDATE uses SET tuned = '2999-01-01 00:00:00.000'");
  log.add_use({task, "own", "8x8", "first", "eps=2"});
  using testing::FieldsAre;
  EXPECT_THAT(log.uses(), ElementsAre(FieldsAre(task, "own", "8x8", "first", "eps=2"),
                                      FieldsAre(task, "own", "8x8", "second", "")));
}

TEST_F(LogTest, WithNoFinalTheFastestCorrectTrialIsBest) {
  Log log = Log::open_for_writing(path);
  const RunId run = start_run(log);
  log.add_trial(run, {.config = "a=1", .outcome = {Status::correctness, "wrong", 0.1}});
  log.add_trial(run, {.config = "a=2"});
  EXPECT_FALSE(log.summary(1).best);
  EXPECT_FALSE(log.summary(1).default_trial);
  log.add_trial(run, timed("a=3", 9, true));
  log.add_trial(run, timed("a=4", 4));
  log.add_trial(run, timed("a=5", 6));
  EXPECT_EQ(log.summary(1).best.value().config, "a=4");
  EXPECT_EQ(log.summary(1).default_trial.value().config, "a=3");
}

TEST_F(LogTest, TheLastFinalChoosesTheWinnerAndTheViewAgrees) {
  Log log = Log::open_for_writing(path);
  const RunId run = log.add_run(log.add_task(softmax_task()), {.copy_gbps = 3000});
  for (const Trial& trial : {timed("a=1", 30, true), timed("a=2", 10), timed("a=3", 15)}) {
    log.add_trial(run, trial);
  }
  log.add_final(run, {{"a=1", 32, 1}, {"a=2", 12, 1}, {"a=3", 17, 1}}, "a=2");
  log.add_final(start_run(log), {{"a=2", 15.9, 1}, {"a=3", 16, 0.5}}, "a=3");

  const TaskSummary summary = log.summary(1);
  EXPECT_EQ(summary.best.value().config, "a=3");
  EXPECT_EQ(summary.best->outcome.time_us, 16);
  EXPECT_EQ(summary.best->outcome.spread_us, 0.5);
  EXPECT_EQ(summary.default_trial.value().outcome.time_us, 32);
  EXPECT_EQ(summary.copy_gbps, 3000);
  EXPECT_EQ(log.trials(1)[2].outcome.time_us, 15);
  EXPECT_EQ(Database(path, Access::read)
                .run<std::string>("SELECT printf('%s %g %g %g %g %g', config, time_us, "
                                  "default_time_us, gbps, copy_gbps, gain) FROM best"),
            "a=3 16 32 2000 3000 2");
}

TEST_F(LogTest, ANoisyRunThatLoggedNoTimeDoesNotChangeTheCopy) {
  Log log = Log::open_for_writing(path);
  const TaskId task = log.add_task(softmax_task());
  const auto noisy_run = [&](double copy_gbps) {
    const RunId run = log.add_run(task, {.copy_gbps = copy_gbps});
    log.mark_noisy(run);
    return run;
  };
  log.add_trial(noisy_run(1), timed("a=1", 1));
  const RunId again = noisy_run(2);
  EXPECT_EQ(log.summary(task).copy_gbps, 1);
  log.add_final(again, {{"a=1", 1}}, "a=1");
  EXPECT_EQ(log.summary(task).copy_gbps, 2);
}

TEST_F(LogTest, FindsTheSearchedTasksAndOneForEachDevice) {
  Log log = Log::open_for_writing(path);
  for (int trials = 0; trials < 4; ++trials) {
    Task task = softmax_task();
    task.key.problem = std::to_string(trials);
    task.key.units = trials / 3;
    const RunId run = log.add_run(log.add_task(task), {});
    for (int i = 0; i < trials; ++i) log.add_trial(run, timed(std::to_string(i), 1));
  }
  std::vector<TaskId> named, searched, by_device;
  for (const std::string meaning : {"0", "00aa", "edited"}) {
    named.clear();
    log.for_each_task_size(meaning, "softmax",
                           [&](const TaskSize& task) { named.push_back(task.id); });
    EXPECT_THAT(named, testing::UnorderedElementsAre(1, 2, 3, 4));
  }
  log.for_each_task(named, 2, [&](TaskId id, const Task&) { searched.push_back(id); });
  EXPECT_THAT(searched, testing::UnorderedElementsAre(3, 4));
  for (const TaskSummary& each : log.summaries_by_device("00aa")) by_device.push_back(each.id);
  EXPECT_THAT(by_device, testing::ElementsAre(2, 4));
  EXPECT_TRUE(log.summaries_by_device("edited").empty());
  EXPECT_EQ(log.summaries_by_device(std::nullopt).size(), 2);
}

TEST_F(LogTest, ALaterWriteWinsOverOneFromAClockThatRanAhead) {
  Log log = Log::open_for_writing(path);
  const RunId run = log.add_run(log.add_task(softmax_task()), {.copy_gbps = 1});
  log.add_trial(run, timed("a=1", 1));
  log.add_trial(run, timed("a=2", 2));
  log.add_final(run, {{"a=1", 1}}, "a=1");
  Database(path, Access::write)
      .execute(
          "UPDATE finals SET ended = '2999-12-31 23:59:59.990';"
          "UPDATE runs SET started = '2999-12-31 23:59:59.990'");
  for (int i = 2; i < 20; ++i) {
    log.add_final(log.add_run(1, {.copy_gbps = i}), {{"a=2", 1.0 * i}}, "a=2");
    EXPECT_EQ(log.summary(1).best.value().outcome.time_us, i);
    EXPECT_EQ(log.summary(1).copy_gbps, i);
  }
}

TEST_F(LogTest, AFinalWithAFailedFinalistLeavesNothing) {
  Log log = Log::open_for_writing(path);
  const RunId run = start_run(log);
  log.add_trial(run, timed("a=1", 5));
  log.add_trial(run, {.config = "a=2", .outcome = {Status::runtime}});
  EXPECT_THAT(([&] { log.add_final(run, {{"a=1", 7}, {"a=2", 1}}, "a=1"); }),
              refuses("a=2 has no correct trial"));
  EXPECT_EQ(log.summary(1).best.value().outcome.time_us, 5);
}

TEST_F(LogTest, UnknownIdsAndStatusesAreErrors) {
  Log log = Log::open_for_writing(path);
  EXPECT_THAT([&] { log.summary(7); }, refuses("no task 7"));
  EXPECT_THAT([&] { log.add_trial(7, {}); }, refuses("no run 7"));
  log.add_trial(start_run(log), timed("a=1", 5));
  Database(path, Access::write).execute("UPDATE trials SET status = 'fine'");
  EXPECT_THAT([&] { log.trials(1); }, refuses("unknown status 'fine'"));
}

// A report on a million trials stays quick only while no view reads them all.
TEST_F(LogTest, TheBestViewScansNoTrials) {
  Log::open_for_writing(path);
  const Database database(path, Access::read);
  Query plan = database.query("EXPLAIN QUERY PLAN SELECT * FROM best");
  std::vector<std::string> scans;
  while (plan.next()) {
    int unused = 0;
    std::string step;
    plan.read(unused, unused, unused, step);
    if (step.starts_with("SCAN")) scans.push_back(step);
  }
  EXPECT_THAT(scans, ElementsAre("SCAN tasks"));
}

TEST_F(LogTest, KeepsTheLastRecipeOfEachTaskAndEachSourceOnce) {
  Log log = Log::open_for_writing(path);
  Task other = softmax_task();
  other.key.cache = "warm";
  const TaskId first = log.add_task(softmax_task());
  const TaskId second = log.add_task(other);
  EXPECT_EQ(log.recipe(first), std::nullopt);
  log.set_recipe(first, {"it's", "old", "t"});
  log.set_recipe(first, {"it's", "new", "t"});
  log.set_recipe(second, {"it's", "p", "u"});
  EXPECT_EQ(log.recipe(first), (Recipe{"it's", "new", "t"}));
  EXPECT_EQ(log.recipe(second), (Recipe{"it's", "p", "u"}));
  EXPECT_EQ(Database(path, Access::read).run("SELECT count(*) FROM sources"), 1);
}

TEST_F(LogTest, EachArchitectureHasItsOwnCover) {
  Log log = Log::open_for_writing(path);
  for (const char* arch : {"gfx1100", "gfx1201"}) {
    Task task = softmax_task();
    task.key.arch = arch;
    const TaskId id = log.add_task(task);
    log.add_trial(log.add_run(id, {}), timed("a=1", 5));
    log.add_kernel_set({"wide", {{id, id, "a=1", 1}}, id == 2});
  }
  EXPECT_THAT(log.kernel_sets("00aa"),
              testing::UnorderedElementsAre(testing::Field(&KernelSet::noisy, false),
                                            testing::Field(&KernelSet::noisy, true)));
}

TEST_F(LogTest, ARegionLosesItsResultWithItsKernel) {
  Log log = Log::open_for_writing(path);
  const TaskId id = log.add_task(softmax_task());
  const RunId run = log.add_run(id, {});
  log.add_trial(run, {"a=1", "one", {.time_us = 5}});
  log.add_trial(run, {"a=2", "two", {.time_us = 6}});
  KernelSet written{"wide", {{id, id, "a=1", 5}, {id, id, "a=2", 6, 1}}, false, {{id, HUGE_VAL}}};
  written.regions = {{{1, 9}, {4, 16}, id, id, "a=1", 1.5},
                     {{5, 9}, {16, 16}, id, 0, "", 1},
                     {{17, 9}, {64, 16}, id}};
  log.add_kernel_set(written);
  EXPECT_EQ(log.kernel_sets_at({id}).at(0).regions, written.regions);
  EXPECT_EQ(log.kernel_sets_at({id}).at(0).fallback_us, written.fallback_us);
  EXPECT_THAT(log.kernel_sets_at({id + 1}), testing::IsEmpty());
  log.overturn(id, "one", {Status::correctness, "wrong"});
  written.regions[0] = {{1, 9}, {4, 16}, id};
  EXPECT_EQ(log.kernel_sets_at({id}).at(0).regions, written.regions);
}

TEST_F(LogTest, ACoverReplacesOnlyItsLikeAndOnlyAsAWhole) {
  Log log = Log::open_for_writing(path);
  Task elsewhere = softmax_task();
  elsewhere.key.device = "Other GPU";
  const TaskId here = log.add_task(softmax_task());
  const TaskId there = log.add_task(elsewhere);
  for (const TaskId task : {here, there}) log.add_trial(log.add_run(task, {}), timed("a=1", 5));
  const auto times = [&] {
    std::vector<double> found;
    for (const KernelSet& kernel_set : log.kernel_sets("00aa"))
      found.push_back(kernel_set.timings.at(0).time_us);
    return found;
  };
  log.add_kernel_set({"wide", {{here, here, "a=1", 1}}});
  log.add_kernel_set({"wide", {{there, there, "a=1", 2}}});
  log.add_kernel_set({"narrow", {{here, here, "a=1", 3}}});
  log.add_kernel_set({"wide", {{here, here, "a=1", 4, 7}}});
  EXPECT_THAT(times(), testing::UnorderedElementsAre(2, 3, 4));
  EXPECT_THAT(([&] { log.add_kernel_set({"wide", {{here, here, "a=2", 5}}}); }),
              refuses("a=2 has no correct trial"));
  EXPECT_THAT(times(), testing::UnorderedElementsAre(2, 3, 4));
  EXPECT_EQ(Database(path, Access::read).run("SELECT sum(rank) FROM cover_timings"), 7);
  EXPECT_THAT(log.kernel_sets("other"), testing::IsEmpty());
}

}  // namespace
}  // namespace warpfold
