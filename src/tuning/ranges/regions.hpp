#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "problem/size_limits.hpp"
#include "tuning/ranges/sample_shapes.hpp"

// Divides a shape range into regions, each small enough that timings at a few of its shapes tell
// which kernel is faster in all of it.
namespace warpfold {

struct RangeRegion {
  SizeLimits limits;
  Extents middle;  // By index: the sizes that choose its nearest sample shape.
  // The shapes at which kernels are timed, as a size for each range. A region starts just past a
  // round size and ends on one, the worst and the best case for vectors and tiles, so both ends are
  // among them. Between are a ragged size, and one that fills single vectors but not wider ones.
  std::vector<Extents> shapes;
  double points = 0;  // In the loop nests of all those shapes.
};

// For each index, the sizes at which a region must end, because the next size has another fallback.
using RegionEnds = std::vector<std::set<std::int64_t>>;

// The regions do not overlap, and together hold every shape of the range. They are in the order of
// their least sizes. `lanes` is the number of elements in one of the device's vectors.
std::vector<RangeRegion> divide_range(const ShapeRange& shapes, const RegionEnds& ends, int lanes,
                                      MostWork most_work);

// A size for each range, such that each index is as large as it can be without passing `sizes`.
Extents shape_within(const ShapeRange& shapes, const Extents& sizes);

}  // namespace warpfold
