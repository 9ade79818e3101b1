#include "tuning/ranges/sample_shapes.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "measure/inputs.hpp"
#include "problem/axes.hpp"
#include "problem/distance.hpp"

namespace warpfold {
namespace {

// The grid's spacing, in doublings. A row's length matters more to a schedule than the number of
// rows does.
constexpr int kReducedSpacing = 1;
constexpr int kKeptSpacing = 3;

std::vector<bool> which_are_reduced(const ShapeRange& shapes) {
  std::vector<bool> reduced;
  for (std::size_t r = 0; r < shapes.ranges.size(); ++r)
    reduced.push_back((reach_of(shapes, r) & row_indices(shapes.op->signature())) != 0);
  return reduced;
}

// A kernel that keeps its row between sweeps can run only rows up to the length that it was
// compiled for, so each interval is sampled at its upper end. The lengths are one less than a round
// number, since most real lengths leave a partial vector at the end.
Extents row_lengths(SizeRange range, int spacing) {
  Extents sizes = {range.most};
  std::int64_t top = std::int64_t{1} << static_cast<int>(std::ceil(std::log2(range.most)));
  for (top >>= spacing; top >= std::max<std::int64_t>(range.least, 4); top >>= spacing) {
    // Short rows get an extra sample, since each idle vector is a large share of their work.
    const std::int64_t between = top * 3 / 2 - 1;
    if (spacing == 1 && (top == 32 || top == 64) && between < range.most) sizes.push_back(between);
    sizes.push_back(std::max(top - 1, range.least));
  }
  return sizes;
}

// Each interval is sampled at its geometric centre. A count of 1 is avoided, since binding may drop
// an axis of size 1.
Extents row_counts(SizeRange range, int spacing) {
  const double span = std::log2(static_cast<double>(range.most) / static_cast<double>(range.least));
  const int cells = std::max(1, static_cast<int>(std::ceil(span / spacing)));
  Extents sizes;
  for (int cell = 0; cell < cells; ++cell) {
    const double size = static_cast<double>(range.least) * std::exp2(span * (cell + 0.5) / cells);
    sizes.push_back(std::min(std::max<std::int64_t>(std::llround(size), 2), range.most));
  }
  return sizes;
}

std::vector<Extents> product(const std::vector<Extents>& choices) {
  std::vector<Extents> all = {{}};
  for (const Extents& sizes : choices) {
    std::vector<Extents> longer;
    for (const Extents& start : all) {
      for (const std::int64_t size : sizes) longer.emplace_back(start).push_back(size);
    }
    all = std::move(longer);
  }
  return all;
}

// Widens the spacing of the range with the most samples, until the grid has at most `most` shapes.
std::vector<Extents> make_grid(const ShapeRange& shapes, const std::vector<bool>& reduced,
                               std::size_t most) {
  std::vector<int> spacing;
  for (const bool is : reduced) spacing.push_back(is ? kReducedSpacing : kKeptSpacing);
  for (;;) {
    std::vector<Extents> choices;
    double count = 1;
    for (std::size_t r = 0; r < spacing.size(); ++r) {
      choices.push_back((reduced[r] ? row_lengths : row_counts)(shapes.ranges[r], spacing[r]));
      count *= static_cast<double>(choices.back().size());
    }
    if (count <= static_cast<double>(std::max<std::size_t>(most, 1))) return product(choices);
    ++spacing[std::ranges::max_element(choices, {}, &Extents::size) - choices.begin()];
  }
}

// Equal for problems whose indices have about the same sizes. Different grid shapes can give such
// problems, since two ranges may multiply into one index.
Extents cell_of(Extents sizes) {
  for (std::int64_t& size : sizes) size = std::llround(2 * std::log2(std::max<double>(size, 1)));
  return sizes;
}

}  // namespace

Extents ends_of(const ShapeRange& shapes, std::int64_t SizeRange::* end) {
  Extents sizes;
  for (const SizeRange& range : shapes.ranges) sizes.push_back(range.*end);
  return sizes;
}

IndexSet reach_of(const ShapeRange& shapes, std::size_t range) {
  const Signature& signature = shapes.op->signature();
  Extents sizes = ends_of(shapes, &SizeRange::most);
  const std::vector<Dim> high = find_axes(signature, shapes.request(sizes));
  sizes[range] = shapes.ranges[range].least;
  const std::vector<Dim> low = find_axes(signature, shapes.request(sizes));
  IndexSet reach = 0;
  for (std::size_t a = 0; a < low.size(); ++a) {
    if (low[a].size != high[a].size) reach |= only(low[a].index);
  }
  return reach;
}

MostWork most_sample_work(bool on_cpu) {
  constexpr MostWork kOnCpu{std::int64_t{64} << 20, std::int64_t{1} << 31};
  constexpr MostWork kOnGpu{std::int64_t{512} << 20, std::int64_t{1} << 34};
  return on_cpu ? kOnCpu : kOnGpu;
}

Extents with_fewer_rows(const ShapeRange& shapes, Extents sizes, MostWork most) {
  const auto bound = [&](const Extents& at) {
    return warpfold::bind(shapes.op->signature(), shapes.request(at));
  };
  const auto is_too_large = [&] {
    const Problem problem = bound(sizes);
    return problem.bytes() > most.bytes || count_visits(problem) > most.points;
  };
  if (!is_too_large()) return sizes;
  const std::vector<bool> reduced = which_are_reduced(shapes);
  Extents fewest = sizes;
  for (std::size_t r = 0; r < sizes.size(); ++r) {
    if (!reduced[r])
      fewest[r] = std::min(sizes[r], std::max<std::int64_t>(shapes.ranges[r].least, 2));
  }
  const std::int64_t least_bytes = bound(fewest).bytes();
  most.bytes = std::max(most.bytes, least_bytes + least_bytes / 4);
  for (std::size_t r = 0; r < sizes.size(); ++r) {
    while (sizes[r] > fewest[r] && is_too_large()) sizes[r] = std::max(sizes[r] / 2, fewest[r]);
  }
  return sizes;
}

Problem bind_shape(const ShapeRange& shapes, const Extents& sizes) {
  const Signature& signature = shapes.op->signature();
  IndexSet ranged = 0;
  for (std::size_t r = 0; r < shapes.ranges.size(); ++r) ranged |= reach_of(shapes, r);
  ProblemRequest request = shapes.request(sizes);
  for (int i = 0; i < std::ssize(signature.indices); ++i) {
    if (contains(ranged, i)) request.dynamic.insert(signature.indices[i]);
  }
  return warpfold::bind(signature, request);
}

std::vector<Problem> choose_sample_shapes(const ShapeRange& shapes, std::size_t most,
                                          MostWork most_work) {
  const Signature& signature = shapes.op->signature();
  const std::vector<bool> reduced = which_are_reduced(shapes);
  std::vector<Problem> points;
  std::set<Extents> cells;
  for (const Extents& sizes : make_grid(shapes, reduced, most)) {
    Problem point = bind_shape(shapes, with_fewer_rows(shapes, sizes, most_work));
    if (cells.insert(cell_of(index_sizes(signature, point))).second)
      points.push_back(std::move(point));
  }
  std::ranges::sort(points, {}, [](const Problem& p) { return std::pair(p.bytes(), p.key()); });
  return points;
}

std::vector<std::vector<Problem>> list_sample_shape_sets(const ShapeRange& shapes, std::size_t most,
                                                         MostWork most_work) {
  const std::vector<bool> reduced = which_are_reduced(shapes);
  std::vector<std::vector<Problem>> choices;
  for (; most > 0; most = make_grid(shapes, reduced, most).size() - 1) {
    choices.push_back(choose_sample_shapes(shapes, most, most_work));
  }
  return choices;
}

}  // namespace warpfold
