#include "tuning/ranges/regions.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <utility>

#include "measure/inputs.hpp"
#include "problem/distance.hpp"

namespace warpfold {
namespace {

// Each region spans a doubling of every size. Beyond the first count of regions, row counts get
// two doublings, and beyond the second, all sizes get ever more.
constexpr double kManyRegions = 32;
constexpr double kMostRegions = 256;

// By index. Binding would merge the dims of an elementwise operator across its indices.
Extents sizes_of(const ShapeRange& shapes, const Extents& shape) {
  const Signature& signature = shapes.op->signature();
  Extents sizes(signature.indices.size(), 1);
  for (const Dim& axis : find_axes(signature, shapes.request(shape)))
    sizes[axis.index] *= axis.size;
  return sizes;
}

// The ranges that multiply into each index. One that changes several counts for the first.
std::map<int, std::vector<std::size_t>> ranges_by_index(const ShapeRange& shapes) {
  std::map<int, std::vector<std::size_t>> ranges;
  for (std::size_t r = 0; r < shapes.ranges.size(); ++r) {
    if (const IndexSet reach = reach_of(shapes, r)) ranges[std::countr_zero(reach)].push_back(r);
  }
  return ranges;
}

// Raises each of `ranges` in turn, by bisection, as far as the index stays within `size`.
void grow(const ShapeRange& shapes, const std::vector<std::size_t>& ranges, int index,
          std::int64_t size, Extents& shape) {
  for (const std::size_t r : ranges) {
    std::int64_t low = shapes.ranges[r].least;
    for (std::int64_t high = shapes.ranges[r].most; low < high;) {
      shape[r] = (low + high + 1) / 2;
      if (sizes_of(shapes, shape)[index] <= size) {
        low = shape[r];
      } else {
        high = shape[r] - 1;
      }
    }
    shape[r] = low;
  }
}

// One index that varies over the range.
struct RangedIndex {
  int index = 0;
  std::vector<std::size_t> ranges;
  SizeRange whole;
  bool is_row_length = false;
  std::set<std::int64_t> ends;
  int doublings = 1;  // In an interval.

  std::vector<SizeRange> intervals() const {
    std::set<std::int64_t> all = ends;
    for (std::int64_t end = 1; end < whole.most; end <<= doublings) all.insert(end);
    // In a short row, each idle vector is a large share of the work.
    if (is_row_length && doublings == 1) all.insert({24, 48});
    all.insert(whole.most);
    std::vector<SizeRange> intervals;
    for (std::int64_t least = whole.least; const std::int64_t end : all) {
      if (end < least || end > whole.most) continue;
      intervals.push_back({std::exchange(least, end + 1), end});
    }
    return intervals;
  }
};

void widen_intervals(std::vector<RangedIndex>& ranged) {
  const auto count_of = [](const RangedIndex& each) { return each.intervals().size(); };
  const auto count = [&] {
    double product = 1;
    for (const RangedIndex& each : ranged) product *= static_cast<double>(count_of(each));
    return product;
  };
  if (count() <= kManyRegions) return;
  for (RangedIndex& each : ranged) each.doublings = each.is_row_length ? 1 : 2;
  // The fallbacks' own ends alone may give more regions, so the steps are bounded.
  constexpr int kMostSteps = 20;
  for (int step = 0; step < kMostSteps && count() > kMostRegions; ++step)
    ++std::ranges::max_element(ranged, {}, count_of)->doublings;
}

// An odd size near the middle, if the interval has one inside it.
std::int64_t ragged_size(SizeRange interval) {
  const double middle =
      std::sqrt(static_cast<double>(interval.least) * static_cast<double>(interval.most));
  const std::int64_t size = std::llround(middle);
  return (size | 1) < interval.most ? size | 1 : size;
}

// An odd multiple of `lanes` near the middle, or the interval's end if it has none.
std::int64_t whole_vectors(SizeRange interval, int lanes) {
  const std::int64_t size = ((ragged_size(interval) / lanes) | 1) * lanes;
  return interval.least <= size && size <= interval.most ? size : interval.most;
}

// A region while it is built, index by index.
struct PartialRegion {
  std::map<int, SizeRange> intervals;
  std::vector<Extents> shapes;  // The least, a ragged one, one of whole vectors, and the greatest.
};

std::vector<PartialRegion> split_along(const ShapeRange& shapes, const RangedIndex& ranged,
                                       int lanes, const std::vector<PartialRegion>& regions) {
  std::vector<PartialRegion> parts;
  for (const SizeRange interval : ranged.intervals()) {
    std::vector<Extents> own;
    for (const std::int64_t size :
         {interval.least, ragged_size(interval), whole_vectors(interval, lanes), interval.most}) {
      grow(shapes, ranged.ranges, ranged.index, size,
           own.emplace_back(ends_of(shapes, &SizeRange::least)));
    }
    // An index that is a multiple of a ranged size lacks most sizes. The region starts at the first
    // that it has, and is left out if it has none.
    const auto is_below = [&](const Extents& shape) {
      return sizes_of(shapes, shape)[ranged.index] < interval.least;
    };
    if (ranged.ranges.size() == 1 && is_below(own.back())) continue;
    for (Extents& shape : own) {
      const std::size_t r = ranged.ranges.back();
      if (is_below(shape)) shape[r] = std::min(shape[r] + 1, own.back()[r]);
    }
    for (const PartialRegion& region : regions) {
      PartialRegion& part = parts.emplace_back(region);
      part.intervals[ranged.index] = interval;
      for (std::size_t s = 0; s < own.size(); ++s) {
        for (const std::size_t r : ranged.ranges) part.shapes[s][r] = own[s][r];
      }
    }
  }
  return parts;
}

RangeRegion complete(const ShapeRange& shapes, const PartialRegion& part, MostWork most_work) {
  RangeRegion region{{sizes_of(shapes, part.shapes.front()), sizes_of(shapes, part.shapes.back())},
                     sizes_of(shapes, part.shapes[1])};
  for (const auto& [index, interval] : part.intervals) {
    region.limits.least[index] = interval.least;
    region.limits.most[index] = interval.most;
  }
  for (const Extents& whole : part.shapes) {
    const Extents shape = with_fewer_rows(shapes, whole, most_work);
    if (std::ranges::count(region.shapes, shape) > 0) continue;
    region.shapes.push_back(shape);
    region.points += static_cast<double>(
        count_visits(warpfold::bind(shapes.op->signature(), shapes.request(shape))));
  }
  return region;
}

}  // namespace

std::vector<RangeRegion> divide_range(const ShapeRange& shapes, const RegionEnds& ends, int lanes,
                                      MostWork most_work) {
  const Extents first = ends_of(shapes, &SizeRange::least);
  const Extents least = sizes_of(shapes, first);
  const Extents most = sizes_of(shapes, ends_of(shapes, &SizeRange::most));
  std::vector<RangedIndex> ranged;
  for (const auto& [index, ranges] : ranges_by_index(shapes)) {
    ranged.push_back({index,
                      ranges,
                      {least[index], most[index]},
                      !contains(batch_indices(shapes.op->signature()), index),
                      ends[index]});
  }
  widen_intervals(ranged);

  std::vector<PartialRegion> parts = {{{}, {first, first, first, first}}};
  for (const RangedIndex& each : ranged) parts = split_along(shapes, each, lanes, parts);
  std::vector<RangeRegion> regions;
  for (const PartialRegion& part : parts) regions.push_back(complete(shapes, part, most_work));
  std::ranges::sort(regions, {}, [](const RangeRegion& region) { return region.limits.least; });
  return regions;
}

Extents shape_within(const ShapeRange& shapes, const Extents& sizes) {
  Extents shape = ends_of(shapes, &SizeRange::least);
  for (const auto& [index, ranges] : ranges_by_index(shapes))
    grow(shapes, ranges, index, sizes[index], shape);
  return shape;
}

}  // namespace warpfold
