#pragma once

#include <warpfold/warpfold.hpp>

#include "tuning/ranges/sample_shapes.hpp"

namespace warpfold {

bool has_ranges(const tuning::Problem& asked);

// Throws InputError where some size in the ranges would make no problem.
ShapeRange make_shape_range(Provider op, const tuning::Problem& asked);

Problem least_problem(const ShapeRange& shapes);

}  // namespace warpfold
