#include "tuning/ranges/sample_shapes.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "problem/axes.hpp"
#include "problem/distance.hpp"

namespace warpfold {
namespace {

// The grid's spacing, in doublings. A row's length matters more to a schedule than the number of
// rows does.
constexpr int kReducedSpacing = 1;
constexpr int kKeptSpacing = 3;

// The indices whose sizes change with one range.
IndexSet reach_of(const ShapeRange& shapes, std::size_t range) {
  const Signature& signature = shapes.op->signature();
  Extents sizes;
  for (const SizeRange& each : shapes.ranges) sizes.push_back(each.most);
  const std::vector<Dim> high = find_axes(signature, shapes.request(sizes));
  sizes[range] = shapes.ranges[range].least;
  const std::vector<Dim> low = find_axes(signature, shapes.request(sizes));
  IndexSet reach = 0;
  for (std::size_t a = 0; a < low.size(); ++a) {
    if (low[a].size != high[a].size) reach |= only(low[a].index);
  }
  return reach;
}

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
                                          std::int64_t most_bytes) {
  const Signature& signature = shapes.op->signature();
  const std::vector<bool> reduced = which_are_reduced(shapes);
  std::vector<Problem> points;
  std::set<Extents> cells;
  for (Extents& sizes : make_grid(shapes, reduced, most)) {
    for (std::size_t r = 0; r < sizes.size(); ++r) {
      const std::int64_t least = std::max<std::int64_t>(shapes.ranges[r].least, 2);
      while (!reduced[r] && sizes[r] > least && bind_shape(shapes, sizes).bytes() > most_bytes)
        sizes[r] = std::max(sizes[r] / 2, least);
    }
    Problem point = bind_shape(shapes, sizes);
    if (cells.insert(cell_of(index_sizes(signature, point))).second)
      points.push_back(std::move(point));
  }
  std::ranges::sort(points, {}, [](const Problem& p) { return std::pair(p.bytes(), p.key()); });
  return points;
}

std::vector<std::vector<Problem>> list_sample_shape_sets(const ShapeRange& shapes, std::size_t most,
                                                         std::int64_t most_bytes) {
  const std::vector<bool> reduced = which_are_reduced(shapes);
  std::vector<std::vector<Problem>> choices;
  for (; most > 0; most = make_grid(shapes, reduced, most).size() - 1) {
    choices.push_back(choose_sample_shapes(shapes, most, most_bytes));
  }
  return choices;
}

}  // namespace warpfold
