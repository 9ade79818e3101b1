#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "kernels/provider.hpp"
#include "problem/problem.hpp"

namespace warpfold {

struct SizeRange {
  std::int64_t least = 1;
  std::int64_t most = 1;
};

// Problems that differ only in some sizes.
struct ShapeRange {
  Provider op;
  std::vector<SizeRange> ranges;  // With none, it is one problem, for --batch-invariant.
  // The request with a size for each range. Which indices must be dynamic follows from it.
  std::function<ProblemRequest(const Extents& sizes)> request;
  std::string label;  // "1..4096x16..16384 f32"
  double count = 1;   // How often the model runs it.
};

// The family's problem of these sizes, with each index that a range reaches made dynamic.
Problem bind_shape(const ShapeRange& shapes, const Extents& sizes);

// The problems at which to tune, the smallest first: about `most` of them, or fewer. Rows are left
// out of one that would move more than `most_bytes`, since more of them change nothing.
std::vector<Problem> choose_sample_shapes(const ShapeRange& shapes, std::size_t most,
                                          std::int64_t most_bytes);

// Each answer that choose_sample_shapes has up to `most`, the largest first.
std::vector<std::vector<Problem>> list_choices(const ShapeRange& shapes, std::size_t most,
                                               std::int64_t most_bytes);

}  // namespace warpfold
