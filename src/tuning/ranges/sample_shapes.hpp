#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "kernels/provider.hpp"
#include "problem/problem.hpp"

// Chooses the sample shapes at which a shape range is tuned: a grid that is evenly spaced in the
// logarithm of each size.
namespace warpfold {

struct SizeRange {
  std::int64_t least = 1;
  std::int64_t most = 1;
};

// Problems that differ only in some sizes.
struct ShapeRange {
  Provider op;
  // Empty for a single problem that is tuned with --batch-invariant.
  std::vector<SizeRange> ranges;
  // Makes the request for one shape, given a size for each range. Comparing its results shows which
  // indices must be dynamic.
  std::function<ProblemRequest(const Extents& sizes)> request;
  std::string label;  // "1..4096x16..16384 f32"
  double count = 1;   // How often the model runs it.
};

// The least or the most size of each range.
Extents ends_of(const ShapeRange& shapes, std::int64_t SizeRange::* end);

// The indices whose sizes change with one range.
IndexSet reach_of(const ShapeRange& shapes, std::size_t range);

// The work beyond which more rows no longer change which schedule is best.
struct MostWork {
  std::int64_t bytes = kMaxElements;
  std::int64_t points = kMaxElements;  // Of the largest loop nest.
};

MostWork most_sample_work(bool on_cpu);

// Halves the row counts of a shape until it is within `most`. Bytes that fewer rows would not save,
// such as a layer's weights, are no reason to halve.
Extents with_fewer_rows(const ShapeRange& shapes, Extents sizes, MostWork most);

// The problem with these sizes, in which every index that depends on a range is dynamic.
Problem bind_shape(const ShapeRange& shapes, const Extents& sizes);

// At most `most` sample shapes (but at least one), the smallest first. One that would exceed
// `most_work` gets fewer rows.
std::vector<Problem> choose_sample_shapes(const ShapeRange& shapes, std::size_t most,
                                          MostWork most_work);

// Every result that choose_sample_shapes can give for a limit up to `most`, the largest first.
std::vector<std::vector<Problem>> list_sample_shape_sets(const ShapeRange& shapes, std::size_t most,
                                                         MostWork most_work);

}  // namespace warpfold
