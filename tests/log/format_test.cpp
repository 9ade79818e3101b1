#include "log/format.hpp"

#include <sys/resource.h>

#include <csignal>
#include <regex>

#include "base/files.hpp"
#include "log/fixture.hpp"

namespace warpfold {
namespace {

namespace fs = std::filesystem;

class FormatTest : public LogTest {
 protected:
  void write_log() const {
    Log log = Log::open_for_writing(path);
    log.add_trial(start_run(log), timed("a=1", 5));
  }

  void expect_refused_unchanged(const std::string& cause) const {
    const std::string before = read_file(path);
    const auto files = file_count();
    EXPECT_THAT([&] { Log::open_for_reading(path); }, refuses(cause));
    EXPECT_THAT([&] { Log::open_for_writing(path); }, refuses(cause));
    EXPECT_THAT([&] { Log::open_for_writing(path); }, refuses(path.string()));
    EXPECT_TRUE(read_file(path) == before);
    EXPECT_EQ(file_count(), files);
  }
};

// Without comments and spaces.
std::string schema_of(const Database& database) {
  return std::regex_replace(
      *database.run<std::string>(
          "SELECT group_concat(sql) FROM (SELECT sql FROM sqlite_schema ORDER BY name)"),
      std::regex(R"(--.*|\s)"), "");
}

TEST_F(FormatTest, RefusesOtherFiles) {
  for (const std::string& text : {std::string("x"), std::string(5000, '\0')}) {
    write_file(path, text);
    expect_refused_unchanged("not a warpfold log, nor any SQLite file");
  }
}

TEST_F(FormatTest, RefusesAnotherProgramsDatabaseWithoutRecoveringIt) {
  ASSERT_TRUE(succeeds(start_child([&] {
    const Database other(path, Access::write);
    other.execute("PRAGMA journal_mode = WAL; CREATE TABLE notes (text)");
    _exit(0);
  })));
  ASSERT_TRUE(fs::exists(path.string() + "-wal"));
  expect_refused_unchanged("an SQLite file, but not a warpfold log");
}

TEST_F(FormatTest, RefusesATruncatedLog) {
  write_log();
  const std::uintmax_t whole = fs::file_size(path);
  for (const std::uintmax_t size :
       std::vector<std::uintmax_t>{whole - 1, 8192, 4096, 100, 80, 20}) {
    SCOPED_TRACE(size);
    fs::resize_file(path, size);
    expect_refused_unchanged("truncated");
  }
}

TEST_F(FormatTest, RefusesANewerLog) {
  write_log();
  Database(path, Access::write).execute("PRAGMA user_version = 99");
  expect_refused_unchanged("format version 99");
}

TEST_F(FormatTest, RefusesALogFromBeforeTheFirstRelease) {
  write_log();
  Database(path, Access::write).execute("PRAGMA user_version = 1");
  expect_refused_unchanged("format version 1, which no release wrote");
}

TEST_F(FormatTest, ReadingMakesAndChangesNothing) {
  EXPECT_THAT([&] { Log::open_for_reading(path); }, refuses("No such file"));
  EXPECT_EQ(file_count(), 0);
  write_file(path, "");
  EXPECT_TRUE(Log::open_for_reading(path).summaries().empty());
  EXPECT_EQ(fs::file_size(path), 0);
  write_log();
  EXPECT_THAT([&] { Log::open_for_reading(path).add_run(1, {}); }, refuses("read-only"));
}

TEST_F(FormatTest, NamesThatSqliteReadsSpeciallyAreOrdinaryFiles) {
  EXPECT_TRUE(succeeds(start_child([&] {
    fs::current_path(folder);
    for (const char* file : {":memory:", "file:x?mode=memory"}) {
      Log::open_for_writing(file);
      EXPECT_TRUE(fs::exists(file));
    }
    EXPECT_THAT([] { Log::open_for_writing(""); }, refuses("Is a directory"));
  })));
}

TEST_F(FormatTest, AReadOnlyFolderCanBeReadButNotWritten) {
  write_log();
  fs::permissions(path, static_cast<fs::perms>(0666));
  fs::permissions(folder, static_cast<fs::perms>(0555));
  EXPECT_TRUE(succeeds(start_child([&] {
    // Permissions do not bind root.
    if (geteuid() == 0) ASSERT_EQ(setuid(65534), 0);
    EXPECT_EQ(Log::open_for_reading(path).trials(1).size(), 1);
    EXPECT_THAT([&] { Log::open_for_writing(path).add_run(1, {}); },
                refuses("folder is read-only"));
    EXPECT_THAT([&] { Log::open_for_writing(folder / "new.db"); }, refuses("folder is read-only"));
  })));
}

TEST_F(FormatTest, AWriteThatFindsNoRoomLeavesTheLogAsItWas) {
  write_log();
  const std::string before = read_file(path);
  EXPECT_TRUE(succeeds(start_child([&] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit limit{before.size(), before.size()};
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
    EXPECT_THAT([&] { Log::open_for_writing(path).add_trial(1, timed(std::string(9999, 'a'), 1)); },
                refuses("File too large"));
  })));
  EXPECT_EQ(Log::open_for_reading(path).trials(1).size(), 1);
  EXPECT_EQ(fs::file_size(path), before.size());
}

TEST_F(FormatTest, AnOlderFileIsUpgradedInPlaceOnlyForWriting) {
  const std::array<std::string_view, 3> scripts = {"CREATE TABLE t (a); INSERT INTO t VALUES (20)",
                                                   "ALTER TABLE t ADD b; UPDATE t SET b = a + 1",
                                                   "UPDATE t SET b = 0; no such statement"};
  const auto open = [&](Access access, std::size_t version) {
    return open_formatted(path, access, {"table", 7, std::span(scripts).first(version)});
  };
  open(Access::write, 1);
  const std::string before = read_file(path);
  EXPECT_EQ(open(Access::read, 2).run("SELECT b FROM t"), 21);
  EXPECT_THAT([&] { open(Access::write, 3); }, refuses("syntax error"));
  EXPECT_TRUE(read_file(path) == before);
  EXPECT_EQ(open(Access::write, 2).run("SELECT b FROM t"), 21);
  EXPECT_EQ(Database(path, Access::read).run("PRAGMA user_version"), 2);
}

// A new version needs a file of its own in versions/, with the same content.
TEST_F(FormatTest, ALogOfEveryVersionOpensWithTheNewestSchema) {
  const Database fresh = open_formatted(folder / "fresh.db", Access::write, log_format());
  for (std::size_t version = log_format().oldest; version <= log_format().newest(); ++version) {
    write_file(path, read_file(fmt::format("{}/{}.sqlite", WARPFOLD_LOG_VERSIONS, version)));
    EXPECT_EQ(schema_of(open_formatted(path, Access::read, log_format())), schema_of(fresh));
    Log log = Log::open_for_writing(path);
    log.add_trial(start_run(log), timed("a=4", 50));
    const TaskSummary summary = log.summary(1);
    EXPECT_EQ(summary.best.value().config, "a=2");
    EXPECT_EQ(summary.best->outcome.time_us, 12);
    EXPECT_THAT(summary.counts, testing::ElementsAre(3, 0, 1, 0, 0, 0));
  }
}

class Version2 : public FormatTest {
 protected:
  void SetUp() override {
    FormatTest::SetUp();
    write_file(path, read_file(WARPFOLD_LOG_VERSIONS "/2.sqlite"));
  }

  std::vector<std::string> rows(const std::string& sql) const {
    const Database database(path, Access::read);
    std::vector<std::string> found;
    for (Query row = database.query(sql); row.next();) row.read(found.emplace_back());
    return found;
  }

  void add_trial(int run, const std::string& config, const std::string& message,
                 double spread_us = 0) const {
    Database(path, Access::write)
        .run(
            "INSERT INTO trials (task_id, run_id, config, is_default, status, message, time_us, "
            "spread_us, samples, code, compile_ms) VALUES (1, ?1, ?2, 0, "
            "iif(?3 = '', 'correct', 'runtime'), ?3, iif(?3 = '', 100, NULL), ?4, 9, '', 0)",
            run, config, message, spread_us);
  }
};

TEST_F(Version2, KeepsEveryColumnOfEveryTableAndViewAndTheUsersOwn) {
  Database(path, Access::write)
      .execute("CREATE VIEW mine AS SELECT b.op, t.arch FROM best b, tasks t");
  const std::vector<std::string> queries = rows(
      "SELECT printf('SELECT json_array(%s) FROM %s', group_concat(c.name), t.name) "
      "FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type != 'index' GROUP BY t.name");
  ASSERT_EQ(queries.size(), 14);
  const auto content = [&] {
    std::vector<std::vector<std::string>> all;
    for (const std::string& sql : queries) EXPECT_FALSE(all.emplace_back(rows(sql)).empty()) << sql;
    return all;
  };
  const auto before = content();
  const Log log = Log::open_for_writing(path);
  EXPECT_EQ(content(), before);
  EXPECT_THAT(rows("PRAGMA foreign_key_check"), testing::IsEmpty());
  EXPECT_THAT(rows("SELECT arch FROM covers"), testing::ElementsAre("sm_90"));
  EXPECT_THAT(log.uses(), testing::ElementsAre(testing::FieldsAre(
                              1, "softmax", "4096x1024 f32 axis 1", "the source", "")));
}

TEST_F(Version2, GetsItsTraitsFromItsKeys) {
  const std::string plain =
      "i32 i0=4? i0=2 i11=5 absent i32[0,-3,6]@4 f32[0,0,0]@64 f32[2,1,-1]@8 invariant";
  Database(path, Access::write)
      .run("UPDATE tasks SET problem = ?", plain + "|t1 skew=5 jump=0|t12 skew=0 jump=11");
  EXPECT_EQ(Log::open_for_reading(path).summary(1).task.traits,
            (ProblemTraits{plain, "i32", true, 0, {2049, 2049}, {0, 2049}, {5, 0, 0, 11}}));
  Database(path, Access::write).run("UPDATE tasks SET problem = 'f16 f16[]@2'");
  EXPECT_EQ(Log::open_for_reading(path).summary(1).task.traits,
            (ProblemTraits{"f16 f16[]@2", "f16"}));
}

TEST_F(Version2, HasItsDoubtsAndItsOutsideKillsMarked) {
  add_trial(1, "b=1", "out of resources\n(No schedule had worked yet.)");
  add_trial(1, "b=2", "the worker was killed by signal 9 (Killed)");
  add_trial(1, "b=3", "the compiler was killed by signal 15 (Terminated)");
  add_trial(1, "b=4", "the worker was killed by signal 11 (Segmentation fault)");
  Log::open_for_writing(path);
  EXPECT_THAT(rows("SELECT config FROM trials WHERE in_doubt"),
              testing::ElementsAre("b=1", "b=2", "b=3"));
  EXPECT_THAT(rows("SELECT message FROM trials WHERE config = 'b=1'"),
              testing::ElementsAre("out of resources"));
}

TEST_F(Version2, IsNoisyWhereMostSamplesOfARunAreScattered) {
  EXPECT_FALSE(Log::open_for_reading(path).summary(1).noisy);
  for (const char* config : {"b=1", "b=2", "b=3"}) add_trial(1, config, "", 20);
  EXPECT_TRUE(Log::open_for_reading(path).summary(1).noisy);
}

}  // namespace
}  // namespace warpfold
