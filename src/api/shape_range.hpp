#pragma once

#include <warpfold/warpfold.hpp>

#include "tuning/ranges/sample_shapes.hpp"

// Turns a public Problem whose sizes are ranges into a ShapeRange.
namespace warpfold {

bool has_ranges(const tuning::Problem& asked);

// Throws InputError if some size in the ranges would make an invalid problem.
ShapeRange make_shape_range(Provider op, const tuning::Problem& asked);

// The problem at the lower end of every range.
Problem least_problem(const ShapeRange& shapes);

}  // namespace warpfold
