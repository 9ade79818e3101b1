#pragma once

#include <gtest/gtest.h>

#include <algorithm>

#include "devices/installed.hpp"
#include "lowering/rig.hpp"

namespace warpfold::testing {

// Every back end, and both wave sizes.
inline auto every_target() {
  return ::testing::Values("cpu", "nvptx:sm_90", "cuda:sm_90", "rocm:gfx942", "rocm:gfx1100",
                           "opencl");
}

inline std::string target_name(const ::testing::TestParamInfo<std::string>& test) {
  std::string name = test.param;
  std::ranges::replace(name, ':', '_');
  return name;
}

class OnTarget : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "opencl" && !installed::has_opencl_device())
      GTEST_SKIP() << "no OpenCL device";
    rig.emplace(GetParam());
  }

  // Each of its kernels goes through a C compiler.
  bool is_slow() const {
    return rig->target.backend == Backend::cuda || rig->target.backend == Backend::opencl;
  }

  std::optional<Rig> rig;
};

}  // namespace warpfold::testing
