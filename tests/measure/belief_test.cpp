// Which times are believed, and which are called noisy.

#include <gmock/gmock.h>

#include "measure/host.hpp"
#include "measure/noise.hpp"
#include "measure/speed_limit.hpp"

namespace warpfold::testing {
namespace {

using ::testing::HasSubstr;

// The made-up device copies 2 GB/s, so 4 MB take 2000 us.
bool allows(const std::string& formula, const Layout& x, double time_us, int units = 0) {
  const Operator op = parse_operator(
      "name='f'\ninputs=['x[m, n]']\noutputs=['y[m]']\ncompute=['y[m] = " + formula + "']", "f");
  HostDevice device;
  device.figures.units = units;
  return SpeedLimit(device, make_formula_oracle(op, problem_of(op, x)), Cache::warm)
      .allows(time_us);
}

TEST(SpeedLimit, IsWellAboveTheDevicesCopy) {
  const Layout x = contiguous(DType::f32, {1000, 1000});
  EXPECT_TRUE(allows("sum(n: x[m, n])", x, 220));
  EXPECT_FALSE(allows("sum(n: x[m, n])", x, 180));
}

TEST(SpeedLimit, CountsOnlyWhatMustBeMoved) {
  Layout x = contiguous(DType::f32, {1000, 1000});
  EXPECT_TRUE(allows("sum(n: select(n < 3, x[m, n], 0))", x, 1));
  x.strides = {1, 1};
  EXPECT_TRUE(allows("sum(n: x[m, n])", x, 1));
}

TEST(SpeedLimit, OfASmallProblemIsThatOfAnyCache) {
  const Layout x = contiguous(DType::f32, {10, 100});
  EXPECT_TRUE(allows("sum(n: x[m, n])", x, 0.01, 1));
  EXPECT_FALSE(allows("sum(n: x[m, n])", x, 0.001, 1));
}

TEST(Noise, IsInMostSchedulesAndNotInOne) {
  Noise noise;
  for (int i = 0; i < 3; ++i) noise.add({.time_us = 100, .spread_us = 2, .samples = 9});
  for (int i = 0; i < 3; ++i) noise.add({.time_us = 100, .spread_us = 20, .samples = 9});
  noise.add({.time_us = 100, .spread_us = 20, .samples = 2});
  EXPECT_EQ(noise.warning(), "");
  noise.add({.time_us = 100, .spread_us = 20, .samples = 9});
  EXPECT_THAT(noise.warning(), HasSubstr("noisy: the samples"));
}

TEST(Noise, IsANeighbourThatStays) {
  Noise noise;
  noise.add({}, {.elapsed = 0.5, .foreign = 0.5});
  EXPECT_EQ(noise.warning(), "");
  for (int i = 0; i < 4; ++i) noise.add({}, {.elapsed = 1, .foreign = 0.05});
  noise.add({}, {.elapsed = 1, .foreign = 0.5});
  EXPECT_EQ(noise.warning(), "");
  noise.add({}, {.elapsed = 1, .foreign = 0.5});
  EXPECT_THAT(noise.warning(), HasSubstr("noisy: other programs"));
}

}  // namespace
}  // namespace warpfold::testing
