#include <gmock/gmock.h>

#include <set>

#include "tuning/ranges/choose_kernels.hpp"
#include "tuning/ranges/sample_shapes.hpp"

namespace warpfold {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr std::int64_t kMiB = 1 << 20;

ShapeRange range_of(const std::string& op, std::vector<SizeRange> ranges,
                    const Extents& last = {}) {
  return {load_provider(op), std::move(ranges), [last](Extents shape) {
            shape.insert(shape.end(), last.begin(), last.end());
            return ProblemRequest{.layouts = {{"x", contiguous(DType::f32, shape)}}};
          }};
}

TEST(Points, SpanEachRangeAndStayWithinTheLimits) {
  const ShapeRange shapes = range_of("softmax", {{1, 4096}, {16, 16384}});
  for (const std::size_t most : {1, 6, 56}) {
    const std::vector<Problem> points = choose_sample_shapes(shapes, most, 64 * kMiB);
    std::set<std::int64_t> lengths;
    for (const Problem& point : points) {
      ASSERT_EQ(point.dims.size(), 2);
      EXPECT_TRUE(point.dims[0].dynamic && point.dims[1].dynamic);
      EXPECT_LE(point.bytes(), 64 * kMiB);
      EXPECT_LE(point.dims[0].size, 4096);
      lengths.insert(point.dims[1].size);
    }
    EXPECT_LE(points.size(), most);
    EXPECT_GT(2 * points.size(), most);
    EXPECT_GE(*lengths.begin(), 16);
    EXPECT_EQ(*lengths.rbegin(), 16384);
  }
}

TEST(Points, OfTwoRangesThatMakeOneIndexAreNotRepeated) {
  const auto points =
      choose_sample_shapes(range_of("softmax", {{1, 512}, {1, 512}}, {8}), 48, 64 * kMiB);
  EXPECT_EQ(points.size(), 5);
  for (const Problem& point : points) {
    ASSERT_EQ(point.dims.size(), 2);
    EXPECT_TRUE(point.dims[0].dynamic);
    EXPECT_FALSE(point.dims[1].dynamic);
  }
}

TEST(Points, OfABatchThatAGradientSumsOverAreStillCountsOfRows) {
  const auto points =
      choose_sample_shapes(range_of("layer_norm_backward", {{1, 1 << 20}}, {4096}), 56, 64 * kMiB);
  EXPECT_LE(points.size(), 5);
  EXPECT_LE(points.back().bytes(), 64 * kMiB);
}

TEST(Shortlist, GivesUpAnAllRounderForTwoSpecialists) {
  const std::vector<std::vector<double>> losses = {{0.2, 0.2}, {0, 1}, {1, 0}};
  EXPECT_THAT(choose_kernels(losses, 1), ElementsAre(0));
  EXPECT_THAT(choose_kernels(losses, 2), ElementsAre(1, 2));
  EXPECT_THAT(choose_kernels(losses, 3), ElementsAre(1, 2));
}

TEST(Shortlist, AlwaysHasAKernelThatServesEverywhere) {
  EXPECT_THAT(choose_kernels({{0, kCannotServe}, {kCannotServe, 0}, {2, 2}}, 3),
              ElementsAre(0, 1, 2));
  EXPECT_THAT(choose_kernels({{0, kCannotServe}, {kCannotServe, 0}}, 3), IsEmpty());
}

TEST(Shortlist, KeepsNoKernelForAGainWithinNoise) {
  EXPECT_THAT(choose_kernels({{0, 0.001}, {0.5, 0}}, 2), ElementsAre(0));
}

}  // namespace
}  // namespace warpfold
