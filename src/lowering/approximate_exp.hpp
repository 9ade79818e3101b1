#pragma once

#include <vector>

#include "schedule/rowwise/geometry.hpp"

namespace warpfold::lowering {

// By node: whether it is an exp(a - max(a)) that this sweep may compute as ir::Op::exp_approximate.
// That error grows as the result shrinks. It is lost in a sum that holds exp(0), and in an output
// that is rounded to a half; any other use needs the accurate exp.
std::vector<bool> find_approximate_exps(const Geometry& geometry, const Sweep& sweep);

}  // namespace warpfold::lowering
