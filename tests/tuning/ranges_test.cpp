#include <gmock/gmock.h>

#include <set>

#include "problem/distance.hpp"
#include "tuning/ranges/choose_kernels.hpp"
#include "tuning/ranges/fallback_comparison.hpp"
#include "tuning/ranges/regions.hpp"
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
    const std::vector<Problem> points = choose_sample_shapes(shapes, most, {64 * kMiB});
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
      choose_sample_shapes(range_of("softmax", {{1, 512}, {1, 512}}, {8}), 48, {64 * kMiB});
  EXPECT_EQ(points.size(), 5);
  for (const Problem& point : points) {
    ASSERT_EQ(point.dims.size(), 2);
    EXPECT_TRUE(point.dims[0].dynamic);
    EXPECT_FALSE(point.dims[1].dynamic);
  }
}

TEST(Points, OfABatchThatAGradientSumsOverAreStillCountsOfRows) {
  const auto points = choose_sample_shapes(range_of("layer_norm_backward", {{1, 1 << 20}}, {4096}),
                                           56, {64 * kMiB});
  EXPECT_LE(points.size(), 5);
  EXPECT_LE(points.back().bytes(), 64 * kMiB);
}

TEST(Points, OfALayerKeepTheirRowsWhenTheWeightsAloneAreLarge) {
  const ShapeRange shapes{load_provider("linear"), {{1, 2048}}, [](const Extents& sizes) {
                            return ProblemRequest{
                                .layouts = {{"x", contiguous(DType::f32, {sizes[0], 4096})}},
                                .dims = {{"n", 8192}}};
                          }};
  Extents rows;
  for (const Problem& point : choose_sample_shapes(shapes, 56, most_sample_work(true)))
    rows.push_back(point.dims[0].size);
  EXPECT_THAT(rows, ElementsAre(3, 17, 49, 58));
}

// Each shape lies in exactly one region, and each region is timed at shapes of its own.
void expect_partition(const ShapeRange& shapes, const std::vector<RangeRegion>& regions) {
  const Signature& signature = shapes.op->signature();
  const auto sizes_of = [&](const Extents& shape) {
    return index_sizes(signature, bind_shape(shapes, shape));
  };
  for (std::int64_t a = shapes.ranges[0].least; a <= shapes.ranges[0].most; ++a) {
    for (std::int64_t b = shapes.ranges[1].least; b <= shapes.ranges[1].most; ++b) {
      const Extents sizes = sizes_of({a, b});
      ASSERT_EQ(std::ranges::count_if(regions,
                                      [&](const RangeRegion& region) {
                                        return region.limits.contain(signature, sizes);
                                      }),
                1)
          << a << " " << b;
    }
  }
  for (const RangeRegion& region : regions) {
    for (const Extents& shape : region.shapes)
      EXPECT_TRUE(region.limits.contain(signature, sizes_of(shape)));
  }
}

TEST(Regions, HoldEveryShapeOnceAndEndWhereAFallbackDoes) {
  const ShapeRange shapes = range_of("softmax", {{1, 20}, {30, 100}});
  const std::vector<RangeRegion> regions = divide_range(shapes, {{}, {96}}, 8, {});
  expect_partition(shapes, regions);
  std::set<std::int64_t> ends;
  for (const RangeRegion& region : regions) ends.insert(region.limits.most[1]);
  EXPECT_THAT(ends, ElementsAre(32, 48, 64, 96, 100));
  EXPECT_THAT(regions[regions.size() - 2].shapes,
              ElementsAre(Extents{17, 65}, Extents{19, 79}, Extents{20, 72}, Extents{20, 96}));
}

TEST(Regions, OfTwoRangesThatMakeOneIndexDivideTheirProduct) {
  const ShapeRange shapes = range_of("softmax", {{3, 12}, {1, 50}}, {8});
  const std::vector<RangeRegion> regions = divide_range(shapes, {{}, {}}, 8, {});
  expect_partition(shapes, regions);
  EXPECT_EQ(regions.size(), 9);
}

TEST(Regions, OfAHugeRangeAreFewAndTimedAtBoundedShapes) {
  const ShapeRange shapes = range_of("softmax", {{1, 1 << 20}, {1, 1 << 19}});
  const std::vector<RangeRegion> regions = divide_range(shapes, {{}, {}}, 8, {64 * kMiB});
  EXPECT_THAT(regions.size(), ::testing::AllOf(::testing::Gt(100), ::testing::Le(256)));
  for (const Extents& shape : regions.back().shapes)
    EXPECT_LE(bind_shape(shapes, shape).bytes(), 64 * kMiB);
}

TEST(Regions, GoToAKernelOnlyIfItIsFasterAndNowhereSlower) {
  const auto chosen = [](const std::vector<RegionRatios>& kernels) {
    return choose_for_region(kernels);
  };
  EXPECT_EQ(chosen({}), std::nullopt);
  EXPECT_EQ(chosen({{{0.5, 0.5, 1.1}, 0.5}, {{0.6}, 1.7}, {{1, 1}, 1}}), std::nullopt);
  EXPECT_EQ(chosen({{{0.9, 1.04}, 0.9}, {{1, 1}, 0.8}, {{0.5, 3.8}, 0.5}}), 1);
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
