#pragma once

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <string>

#include "base/error.hpp"
#include "log/log.hpp"

namespace warpfold {

class LogTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "warpfold-log-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder = pattern;
    path = folder / "log.db";
  }

  void TearDown() override {
    std::filesystem::permissions(folder, std::filesystem::perms::owner_all);
    std::filesystem::remove_all(folder);
  }

  auto file_count() const { return std::distance(std::filesystem::directory_iterator(folder), {}); }

  std::filesystem::path folder;
  std::filesystem::path path;
};

inline Task softmax_task() {
  return {.key = {"00aa", "m=4096,n=1024 f32", "cold", "nvptx", "Test GPU", "sm_90", 132, 1},
          .op = "softmax",
          .label = "4096x1024 f32 axis 1",
          .sizes = {4096, 1024},
          .bytes = 32'000'000,
          .traits = {"m=4096,n=1024", "f32", true, 1, {3, 1}, {2, 0}, {5, -1}}};
}

inline Trial timed(const std::string& config, double time_us, bool is_default = false) {
  return {.config = config, .outcome = {.time_us = time_us}, .is_default = is_default};
}

inline RunId start_run(Log& log) { return log.add_run(log.add_task(softmax_task()), {}); }

inline auto refuses(const std::string& cause) {
  return testing::ThrowsMessage<InputError>(testing::HasSubstr(cause));
}

// The child's exit code says whether its expectations held.
inline pid_t start_child(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child != 0) return child;
  try {
    body();
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
  std::fflush(nullptr);
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

inline bool succeeds(pid_t child) {
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace warpfold
