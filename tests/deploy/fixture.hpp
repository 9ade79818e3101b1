#pragma once

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <string>
#include <warpfold/runtime.hpp>

#include "deploy/export.hpp"
#include "operator/operator.hpp"

namespace warpfold {

class Export : public ::testing::Test {
 protected:
  Export() { std::filesystem::create_directories(folder); }
  ~Export() override { std::filesystem::remove_all(folder); }

  const std::filesystem::path folder = ::testing::TempDir() + "export-" + std::to_string(getpid());
  ExportSettings settings{.log = folder / "log.db", .bundle = folder / "kernels.wfb"};
};

// Runs the problem through the runtime's C API, at addresses with just the alignment that it
// states, and expects the reference's result.
runtime::Plan expect_right(const runtime::Bundle& bundle, const Operator& op,
                           const ProblemRequest& request);

}  // namespace warpfold
