#pragma once

#include "deploy/tensor_types.hpp"

// Makes the problems, with every size symbolic, that fallbacks are compiled for.
namespace warpfold {

// The index of each axis of the first input. An axis like (g c) has one for each part.
using Axes = std::vector<int>;

// The first input's indices, with the one that --axis binds last.
Axes row_axes(const Signature& signature);

// `sizes` has one for each index. The first input is contiguous.
ProblemRequest request_for(const Signature& signature, const TensorTypes& types, const Axes& axes,
                           const Extents& sizes);

// The problem with the strides between rows as arguments.
Problem with_any_outer_strides(Problem problem, bool gpu);

}  // namespace warpfold
