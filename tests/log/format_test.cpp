#include "log/format.hpp"

#include <sys/resource.h>

#include <csignal>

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

std::string schema_of(const Database& database) {
  return *database.run<std::string>(
      "SELECT group_concat(sql) FROM (SELECT sql FROM sqlite_schema ORDER BY name)");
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
  for (std::size_t version = 1; version <= log_format().migrations.size(); ++version) {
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

}  // namespace
}  // namespace warpfold
