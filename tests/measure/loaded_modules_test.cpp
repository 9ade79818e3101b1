#include "measure/loaded_modules.hpp"

#include <gtest/gtest.h>

#include "measure/host.hpp"

namespace warpfold::testing {
namespace {

TEST(LoadedModules, TheFirstAndTheFastestAreNotCompiledAgain) {
  HostDevice device;
  int loads = 0;
  device.loader = [&](const Binary&) {
    ++loads;
    return std::make_unique<HostModule>(HostKernel());
  };
  const auto binary = [](int time_us) {
    return Binary{BinaryFormat::opencl_source, std::to_string(time_us)};
  };
  LoadedModules loaded;
  for (int time_us = 30; time_us > 0; --time_us)
    loaded.offer(binary(time_us), loaded.load(device, binary(time_us)), time_us);
  ASSERT_EQ(loads, 30);

  for (const int time_us : {30, 1, 9}) loaded.load(device, binary(time_us));
  EXPECT_EQ(loads, 30);
  loaded.load(device, binary(10));
  EXPECT_EQ(loads, 31);
}

}  // namespace
}  // namespace warpfold::testing
