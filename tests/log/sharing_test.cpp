#include <csignal>

#include "log/database.hpp"
#include "log/fixture.hpp"

namespace warpfold {
namespace {

TEST_F(LogTest, EightWritersStartFromNoFileWhileOthersRead) {
  constexpr int kWriters = 8, kTrials = 15;
  std::vector<pid_t> writers;
  for (int writer = 0; writer < kWriters; ++writer) {
    writers.push_back(start_child([&] {
      Log log = Log::open_for_writing(path);
      const RunId run = start_run(log);
      log.add_trial(run, timed("shared=1", 1));
      for (int i = 0; i < kTrials; ++i) {
        log.add_trial(run, timed(fmt::format("writer={},i={}", writer, i), 2));
        Log::open_for_reading(path).summaries();
      }
      log.add_final(run, {{"shared=1", 1}}, "shared=1");
    }));
  }
  for (const pid_t writer : writers) EXPECT_TRUE(succeeds(writer));
  const std::vector<TaskSummary> tasks = Log::open_for_reading(path).summaries();
  ASSERT_EQ(tasks.size(), 1);
  EXPECT_EQ(tasks[0].counts[0], kWriters * kTrials + 1);
  EXPECT_EQ(file_count(), 1);
}

TEST_F(LogTest, AReaderOpensTheLogOfAWriterKilledInMidWrite) {
  {
    Log log = Log::open_for_writing(path);
    log.add_trial(start_run(log), timed("a=1", 5));
  }
  const auto committed = std::filesystem::file_size(path);
  ASSERT_FALSE(succeeds(start_child([&] {
    // A tiny cache spills the change into the file before the commit.
    const Database database(path, Access::write);
    database.execute(
        "PRAGMA cache_size = 1; BEGIN;"
        "UPDATE trials SET time_us = 1, message = hex(zeroblob(500000))");
    std::raise(SIGKILL);
  })));
  ASSERT_GT(std::filesystem::file_size(path), committed);
  EXPECT_EQ(Log::open_for_reading(path).summary(1).best.value().outcome.time_us, 5);
  EXPECT_EQ(Database(path, Access::read).run<std::string>("PRAGMA integrity_check"), "ok");
}

}  // namespace
}  // namespace warpfold
