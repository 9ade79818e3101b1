#include "log/merge.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/files.hpp"
#include "base/numbers.hpp"
#include "log/fixture.hpp"
#include "log/format.hpp"

namespace warpfold {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::FieldsAre;
using Paths = std::vector<fs::path>;

Trial failed(const std::string& config, Status status, bool in_doubt = false) {
  return {.config = config, .outcome = {status, "a cause"}, .in_doubt = in_doubt};
}

// Every column of every table and of `best`, with what each id stands for in its place.
std::vector<std::string> content_of(const fs::path& path) {
  const Database log(path, Access::read);
  log.execute(R"sql(
    CREATE TEMP VIEW task AS SELECT id, json_array(meaning, problem, cache, backend, device, arch, units,
                                                   generator) AS name FROM tasks;
    CREATE TEMP VIEW run AS SELECT id, uid AS name FROM runs;
    CREATE TEMP VIEW trial AS SELECT t.id, name || config AS name
                              FROM trials t JOIN task ON task.id = task_id;
    CREATE TEMP VIEW final AS SELECT f.id, name || ended AS name
                              FROM finals f JOIN run ON run.id = run_id;
    CREATE TEMP VIEW source AS SELECT id, text AS name FROM sources;
    CREATE TEMP VIEW cover AS SELECT id, json_array(meaning, label, device, arch) AS name FROM covers;
    CREATE TEMP VIEW point AS SELECT * FROM task;
    CREATE TEMP VIEW winner AS SELECT * FROM trial)sql");
  std::vector<std::string> lines;
  Query tables = log.query(R"sql(
    SELECT printf('SELECT json_array(%Q, %s) FROM %s', t.name, group_concat(iif(
      c.name GLOB '*_id',
      printf('(SELECT name FROM %s WHERE id = %s)', replace(c.name, '_id', ''), c.name), c.name)),
      t.name)
    FROM main.sqlite_schema t, pragma_table_info(t.name) c
    WHERE (t.type = 'table' OR t.name = 'best') AND c.name != 'id' GROUP BY t.name)sql");
  for (std::string sql; tables.next();) {
    tables.read(sql);
    for (Query rows = log.query(sql); rows.next();) rows.read(lines.emplace_back());
  }
  std::ranges::sort(lines);
  return lines;
}

// All that lookups and exports are made from, in the order that breaks their ties.
std::vector<std::string> answers_of(const fs::path& path) {
  const Log log = Log::open_for_reading(path);
  const auto spell = [&](TaskId id) {
    const Task task = log.summary(id).task;
    return fmt::format("{} {} {} {}", task.op, task.key.problem, task.key.device, task.key.arch);
  };
  std::vector<std::string> lines;
  for (const TaskSummary& summary : log.summaries()) {
    const Trial best = summary.best.value_or(Trial());
    EXPECT_EQ(best.outcome.status, Status::correct);
    lines.push_back(fmt::format("{} {} {} {}", spell(summary.id), best.config,
                                best.outcome.time_us.value_or(0),
                                log.trials_since_final(summary.id)));
  }
  for (const auto& [task, op, label, source, scalars] : log.uses()) {
    lines.push_back(fmt::format("{} {} {} {}", spell(task), op, source, scalars));
  }
  for (const KernelSet& kernel_set : log.kernel_sets("00aa")) {
    for (const auto& [point, home, config, time_us, rank] : kernel_set.timings) {
      lines.push_back(fmt::format("{} {} {} {} {}", kernel_set.label, spell(point), spell(home),
                                  config, time_us));
    }
  }
  return lines;
}

// Draws from so few values that logs often have the same rows, and disagree about them.
void tune_at_random(const fs::path& path, Random& random) {
  const auto draw = [&](int count) { return static_cast<int>(random.below(count)); };
  Log log = Log::open_for_writing(path);
  Task task = softmax_task();
  task.key.problem = fmt::format("m={}", draw(2));
  task.key.device = fmt::format("GPU {}", draw(4) / 3);
  task.key.arch = fmt::format("sm_{}", draw(6) / 5);
  task.op = fmt::format("name{}", draw(2));
  const TaskId id = log.add_task(task);
  if (draw(8) == 0) return;
  log.set_recipe(id, {fmt::format("source {}", draw(3)), fmt::format("{}", draw(2)), "target"},
                 {draw(9), fmt::format("b={}", draw(2))});
  const RunId run = log.add_run(id, {.seed = random.below(99), .copy_gbps = draw(99)});
  log.add_use(
      {id, task.op, task.label, fmt::format("source {}", draw(3)), fmt::format("eps={}", draw(2))});
  if (draw(3) == 0) log.mark_noisy(1);  // Copies of the log may have this run unmarked.
  for (int i = 0; i < 4; ++i) {
    const std::string config = fmt::format("a={}", draw(6));
    log.add_trial(run, draw(5) == 0 ? failed(config, static_cast<Status>(1 + draw(5)), draw(2) == 0)
                                    : timed(config, 1 + draw(4), draw(4) == 0));
  }
  std::vector<Retiming> finalists;
  KernelSet kernel_set{fmt::format("range {}", draw(2)), {}, draw(2) == 0};
  for (const Trial& trial : log.trials(id)) {
    if (!trial.outcome.time_us || draw(4) == 0) continue;
    finalists.push_back({trial.config, 1.0 + draw(4), 0.5});
    kernel_set.timings.push_back(
        {id, id, trial.config, 1.0 + draw(4), static_cast<int>(kernel_set.timings.size())});
    const std::vector<std::int64_t> sizes = {std::ssize(finalists)};
    kernel_set.regions.push_back({sizes, sizes, id, id, sizes[0] == 2 ? "" : trial.config, 1.5});
    kernel_set.fallback_us[id] = 9;
  }
  if (!finalists.empty() && draw(4) > 0) {
    log.add_final(run, finalists, finalists[random.below(finalists.size())].config);
  }
  if (draw(2) == 0) log.add_kernel_set(kernel_set);
}

class MergeTest : public LogTest {
 protected:
  fs::path fresh() { return folder / fmt::format("{}.db", ++files_); }

  fs::path merged(const Paths& sources) {
    const fs::path target = fresh();
    merge_logs(target, sources);
    return target;
  }

  // A log with these trials, and a final of the correct ones at twice their times.
  fs::path shard(const std::vector<Trial>& trials, const std::string& winner) {
    const fs::path file = fresh();
    Log log = Log::open_for_writing(file);
    const RunId run = start_run(log);
    std::vector<Retiming> finalists;
    for (Trial trial : trials) {
      trial.code = trial.config;
      log.add_trial(run, trial);
      if (trial.outcome.time_us) finalists.push_back({trial.config, 2 * *trial.outcome.time_us});
    }
    if (!winner.empty()) log.add_final(run, finalists, winner);
    return file;
  }

  // Related as users' logs are: some began as copies or merges of others.
  Paths family(Random& random) {
    Paths logs;
    for (int i = 0; i < 4; ++i) {
      const fs::path file = fresh();
      if (i > 0 && random.below(2) == 0) fs::copy_file(logs[random.below(i)], file);
      if (i > 0 && random.below(4) == 0) merge_logs(file, Paths{logs[random.below(i)]});
      for (int run = 0; run < 2; ++run) tune_at_random(file, random);
      logs.push_back(file);
    }
    return logs;
  }

  static TaskSummary summary_of(const fs::path& file) {
    return Log::open_for_reading(file).summaries().at(0);
  }

 private:
  int files_ = 0;
};

TEST_F(MergeTest, GivesOneResultForAnyOrderGroupingAndRepetition) {
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Paths logs = family(random);
    if (seed % 2 == 1) {
      // Hosts' clocks may give anything the same date.
      for (const fs::path& log : logs) {
        Database(log, Access::write)
            .execute(
                "UPDATE trials SET ended = 'noon'; UPDATE runs SET started = 'noon';"
                "UPDATE recipes SET written = 'noon'; UPDATE covers SET ended = 'noon';"
                "UPDATE uses SET tuned = 'noon'");
      }
    }
    EXPECT_EQ(content_of(merged({logs[0]})), content_of(logs[0]));
    const fs::path expected = merged(logs);
    for (int attempt = 0; attempt < 2; ++attempt) {
      Paths left = logs;
      left.push_back(logs[random.below(logs.size())]);
      while (left.size() > 1) {
        random.shuffle(left);
        const fs::path target = fresh();
        fs::copy_file(left.back(), target);
        left.pop_back();
        const std::size_t count = 1 + random.below(std::min<std::size_t>(left.size(), 2));
        merge_logs(target, std::span(left).last(count));
        left.resize(left.size() - count);
        left.push_back(target);
      }
      EXPECT_EQ(content_of(left[0]), content_of(expected));
      EXPECT_EQ(answers_of(left[0]), answers_of(expected));
    }
    const std::vector<std::string> before = content_of(expected);
    EXPECT_EQ(merge_logs(expected, logs).new_trials, 0);
    EXPECT_EQ(content_of(expected), before);
  }
}

TEST_F(MergeTest, ALaterShardsFinalDoesNotHideAFasterWinner) {
  const fs::path fast = shard({timed("a=0", 10, true), timed("a=1", 4)}, "a=1");
  const fs::path slow = shard({timed("a=0", 15, true), timed("a=2", 9)}, "a=2");
  EXPECT_THAT(merge_logs(path, Paths{fast, slow}), FieldsAre(1, 3, 1, 3, 1));
  const TaskSummary summary = summary_of(path);
  EXPECT_EQ(summary.best.value().config, "a=1");
  EXPECT_EQ(summary.best->outcome.time_us, 8);
  EXPECT_EQ(summary.default_trial.value().outcome.time_us, 20);  // From the same round.

  // A final that knew of both settles it, whatever is merged again.
  Log log = Log::open_for_writing(path);
  log.add_final(start_run(log), {{"a=1", 40}, {"a=2", 30}}, "a=2");
  EXPECT_THAT(merge_logs(path, Paths{fast, slow}), FieldsAre(0, 0, 1, 3, 0));
  EXPECT_EQ(summary_of(path).best.value().config, "a=2");
}

TEST_F(MergeTest, AConfigThatMisbehavedInEitherLogNeitherWinsNorServes) {
  const fs::path lucky = shard({timed("a=0", 10, true), timed("a=1", 1), timed("a=2", 5)}, "a=1");
  Log::open_for_writing(lucky).add_kernel_set(
      {"range", {{1, 1, "a=1", 1, 0}, {1, 1, "a=2", 5, 1}}});
  for (const Status status : {Status::correctness, Status::runtime, Status::timeout}) {
    const fs::path both = merged({lucky, shard({failed("a=1", status)}, "")});
    EXPECT_EQ(summary_of(both).best.value().config, "a=2");
    EXPECT_EQ(summary_of(both).best->outcome.time_us, 10);
    EXPECT_THAT(Log::open_for_reading(both).kernel_sets("00aa").at(0).timings,
                ElementsAre(FieldsAre(1, 1, "a=2", 5, 1)));
    EXPECT_EQ(Database(both, Access::read).run("SELECT count(time_us) FROM timings"), 2);
  }
  const fs::path doubted = shard({failed("a=1", Status::runtime, true)}, "");
  EXPECT_EQ(summary_of(merged({doubted, lucky})).best.value().config, "a=1");
  const fs::path no_toolchain = shard({failed("a=1", Status::compile)}, "");
  EXPECT_EQ(summary_of(merged({no_toolchain, lucky})).best.value().config, "a=1");
}

TEST_F(MergeTest, TheFirstTrialAndTheLastRecipeAndCoverStay) {
  const Paths logs = {shard({timed("a=1", 1)}, ""), shard({timed("a=1", 2)}, "")};
  for (int i = 0; i < 2; ++i) {
    Log log = Log::open_for_writing(logs[i]);
    log.set_recipe(1, {i == 0 ? "old" : "new"});
    log.add_kernel_set({"range", {{1, 1, "a=1", 9.0 - i}}});
    Database(logs[i], Access::write)
        .execute(fmt::format("UPDATE trials SET ended = '{0}'; UPDATE recipes SET written = '{0}';"
                             "UPDATE covers SET ended = '{0}'",
                             2000 + i));
  }
  const Log log = Log::open_for_reading(merged(logs));
  EXPECT_EQ(log.trials(1).at(0).outcome.time_us, 1);
  EXPECT_EQ(log.recipe(1).value().source, "new");
  EXPECT_THAT(log.kernel_sets("00aa").at(0).timings, ElementsAre(FieldsAre(1, 1, "a=1", 8, 0)));
}

TEST_F(MergeTest, TakesALogOfEveryVersionAndLeavesItAsItIs) {
  for (std::size_t version = log_format().oldest; version <= log_format().newest(); ++version) {
    const std::string bytes =
        read_file(fmt::format("{}/{}.sqlite", WARPFOLD_LOG_VERSIONS, version));
    write_file(path, bytes);
    const fs::path other = shard({timed("a=9", 50)}, "a=9");
    for (const Paths& sources : {Paths{path, other}, Paths{other, path}}) {
      const TaskSummary summary = summary_of(merged(sources));
      EXPECT_EQ(summary.best.value().config, "a=2");
      EXPECT_THAT(summary.counts, ElementsAre(3, 0, 1, 0, 0, 0));
    }
    EXPECT_TRUE(read_file(path) == bytes);
  }
}

TEST_F(MergeTest, OneBadSourceAddsNothing) {
  const fs::path good = shard({timed("a=1", 1)}, "");
  const fs::path target = shard({timed("a=2", 2)}, "");
  const std::string before = read_file(target);
  const auto expect_refused = [&](const fs::path& bad, const std::string& cause) {
    for (const fs::path& into : {target, path}) {
      EXPECT_THAT(([&] { merge_logs(into, Paths{good, bad, good}); }),
                  refuses(bad.string() + ": " + cause));
    }
    EXPECT_TRUE(read_file(target) == before);
    EXPECT_FALSE(fs::exists(path));
  };
  expect_refused(fresh(), "cannot open it: No such file");

  const fs::path edited = shard({timed("a=3", 3)}, "");
  Database(edited, Access::write).execute("UPDATE trials SET status = 'fine'");
  expect_refused(edited, "a trial has the unknown status 'fine'");

  const fs::path damaged = shard({timed("a=3", 3)}, "");
  const auto page = *Database(damaged, Access::read)
                         .run("SELECT rootpage FROM sqlite_schema WHERE name = 'runs'");
  write_file(damaged, read_file(damaged).replace((page - 1) * 4096, 4096, 4096, '\0'));
  expect_refused(damaged, "it is ");
}

TEST_F(MergeTest, TheTargetMayBeAmongTheSources) {
  const fs::path target = shard({timed("a=1", 1)}, "a=1");
  const std::string before = read_file(target);
  EXPECT_THAT(merge_logs(target, Paths{target, target}), FieldsAre(0, 0, 1, 1, 0));
  EXPECT_TRUE(read_file(target) == before);
  EXPECT_EQ(merge_logs(target, Paths{target, shard({timed("a=2", 2)}, "")}).new_trials, 1);
}

TEST_F(MergeTest, LogsMergeIntoEachOtherWhileBothAreWritten) {
  constexpr int kTrials = 10;
  const Paths logs = {shard({}, ""), shard({}, "")};
  std::vector<pid_t> children;
  for (int side = 0; side < 2; ++side) {
    children.push_back(start_child([&] {
      Log log = Log::open_for_writing(logs[side]);
      const RunId run = start_run(log);
      for (int i = 0; i < kTrials; ++i) {
        const std::string config = fmt::format("side={},i={}", side, i);
        log.add_trial(run, timed(config, 1));
        log.add_final(run, {{config, 1}}, config);
      }
    }));
    children.push_back(start_child([&] {
      for (int i = 0; i < kTrials; ++i) merge_logs(logs[side], Paths{logs[1 - side]});
    }));
  }
  for (const pid_t child : children) EXPECT_TRUE(succeeds(child));
  EXPECT_EQ(merge_logs(logs[0], logs).trials, 2 * kTrials);
  merge_logs(logs[1], logs);
  EXPECT_EQ(content_of(logs[0]), content_of(logs[1]));
  EXPECT_EQ(Database(logs[0], Access::read).run("SELECT count(*) FROM finalists"), 2 * kTrials);
}

}  // namespace
}  // namespace warpfold
