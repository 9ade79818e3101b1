#pragma once

#include <vector>

#include "schedule/rowwise/geometry.hpp"

// Finds where a faster, less accurate exp cannot harm the result.
namespace warpfold::lowering {

// For each node, whether this sweep may use ir::Op::exp_approximate if the node is an exp(a -
// max(a)). Its relative error grows as the result shrinks. That is negligible in a sum that
// includes exp(0), and in an output that is rounded to a half. Any other use needs the accurate
// exp.
std::vector<bool> find_approximate_exps(const Geometry& geometry, const Sweep& sweep);

}  // namespace warpfold::lowering
