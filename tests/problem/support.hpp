#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "base/error.hpp"

namespace warpfold {

// The message of the InputError that `action` throws.
template <typename Action>
std::string refusal_of(const Action& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "(accepted)";
}

#define EXPECT_REFUSED(statement, text) \
  EXPECT_THAT(refusal_of([&] { statement; }), testing::HasSubstr(text))

// A test that exchanges files with NumPy, in a folder of its own.
class NumPyTest : public testing::Test {
 protected:
  void SetUp() override {
    if (std::system("/usr/bin/python3 -c 'import numpy' 2>/dev/null") != 0) {
      GTEST_SKIP() << "NumPy is not installed";
    }
    std::string pattern = testing::TempDir() + "warpfold-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder = pattern;
  }
  void TearDown() override {
    if (!folder.empty()) std::filesystem::remove_all(folder);
  }

  // Runs a script that lies beside the test, in the folder.
  bool python(const std::string& script) const {
    setenv("SCRIPT", (WARPFOLD_HERE "/" + script).c_str(), 1);
    setenv("FOLDER", folder.c_str(), 1);
    return std::system(R"(cd "$FOLDER" && /usr/bin/python3 -B "$SCRIPT")") == 0;
  }

  std::filesystem::path folder;
};

}  // namespace warpfold
