// How the OpenCL device uses a GPU's driver, on a double of it.
#include <fmt/format.h>

#include <cstdlib>
#include <functional>
#include <iostream>
#include <map>

#include "devices/rig.hpp"

namespace warpfold::testing {
namespace {

using Settings = std::map<std::string, std::string>;
using Use = std::function<std::string(Device&)>;

[[noreturn]] void use_double(const Settings& settings, const Use& use) {
  for (const auto& [name, value] : settings) {
    setenv(("FAKE_OPENCL_" + name).c_str(), value.c_str(), 1);
  }
  dlopen(built("fake_opencl/libOpenCL.so.1").c_str(), RTLD_NOW);
  const auto device = open_device(Api::opencl);
  try {
    std::cerr << use(*device);
  } catch (const DeviceError& error) {
    std::cerr << (error.sticky() ? "sticky: " : "passing: ") << error.what();
  }
  std::_Exit(0);
}

// A library stays loaded, so each use has a fresh process.
void expect(const Settings& settings, const Use& use, const std::string& pattern) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(use_double(settings, use), ::testing::ExitedWithCode(0), pattern)
      << ::testing::PrintToString(settings);
}

Use launch_twice(int threads, const std::string& source = "kernel") {
  return [=](Device& device) {
    device.load({BinaryFormat::opencl_source, source})
        ->run(std::vector(2, Dispatch{"f", 1, threads}));
    return fmt::format("ran, with a cache of {}", device.info().cache_bytes);
  };
}

Use time_launches(int count) {
  return [=](Device& device) {
    const auto module = device.load({BinaryFormat::opencl_source, "kernel"});
    return fmt::format("{:.0f}",
                       fmt::join(module->time(std::vector(count, Dispatch{"f"}), 2), " "));
  };
}

TEST(OpenclGpu, NvidiasCacheAndKernelLimitAreNotBelieved) {
  expect({}, launch_twice(1024), "^ran, with a cache of 0$");
  expect({}, launch_twice(2048), "^passing: .*1 to 1024");
}

TEST(OpenclGpu, AFaultIsStickyWhicheverCallTellsOfIt) {
  // The codes of the second launch, of clFinish and of clWaitForEvents.
  for (const char* codes :
       {"-5 0 0", "-36 0 0", "-9999 0 0", "-4 -36 0", "-4 0 -14", "0 -36 0", "0 0 -14"}) {
    expect({{"CODES", codes}}, launch_twice(1), "^sticky");
  }
  expect({{"CODES", "-54 0 0"}}, launch_twice(1), "^passing: launching");
}

// On the double, a launch takes 2 us, the gap after it 1, and the host 50 to queue it.
TEST(OpenclGpu, TimesTheGapsBetweenLaunchesButNotTheHost) {
  expect({}, time_launches(1), "^2 2$");
  expect({}, time_launches(10), "^29 29$");
}

TEST(OpenclGpu, AHeldQueueIsLetGoIfALaunchFailsOrBlocks) {
  expect({{"CODES", "-54 0 0"}}, time_launches(1), "^passing: launching");
  expect({{"DEPTH", "2"}}, time_launches(3), "^51 102$");
}

constexpr const char* kAdreno = "cl_khr_subgroups cl_qcom_subgroup_shuffle";

TEST(OpenclGpu, ShufflesWhereTheVendorPromisesASubGroupSize) {
  const auto expect_warp = [](const char* extensions, const char* sizes, int warp) {
    expect(
        {{"EXTENSIONS", extensions}, {"SUB_GROUPS", sizes}},
        [](Device& device) { return std::to_string(device.info().warp); },
        fmt::format("^{}$", warp));
  };
  expect_warp("cl_intel_required_subgroup_size cl_khr_subgroup_shuffle", "8 16 32", 16);
  expect_warp("cl_intel_subgroups cl_intel_required_subgroup_size", "16 32", 16);
  expect_warp("cl_intel_subgroups cl_intel_required_subgroup_size", "64 32", 32);
  expect_warp("cl_intel_subgroups_short cl_intel_required_subgroup_size", "16", 0);
  expect_warp(kAdreno, "", 64);
  expect_warp("cl_khr_subgroups cl_khr_subgroup_shuffle", "", 0);
  expect_warp("cl_khr_subgroups cl_amd_device_attribute_query", "", 0);
  expect_warp("cl_nv_device_attribute_query", "", 0);
}

TEST(OpenclCpu, NeverShuffles) {
  expect(
      {{"TYPE", "2"},
       {"EXTENSIONS", "cl_intel_required_subgroup_size cl_khr_subgroup_shuffle"},
       {"SUB_GROUPS", "16"}},
      [](Device& device) { return std::to_string(device.info().warp); }, "^0$");
}

TEST(OpenclGpu, AnAdrenoKernelWithNarrowSubGroupsMayNotShuffle) {
  const auto adreno = [](const char* size) {
    return Settings{{"EXTENSIONS", kAdreno}, {"SUB_GROUPS", size}};
  };
  expect(adreno("128"), launch_twice(128, "sub_group_shuffle_xor"), "^ran");
  expect(adreno("32"), launch_twice(128, "sub_group_shuffle_xor"), "^passing: .*gave it 32");
  expect(adreno("32"), launch_twice(32, "sub_group_shuffle_xor"), "^ran");
  expect(adreno("32"), launch_twice(128), "^ran");
}

}  // namespace
}  // namespace warpfold::testing
