#pragma once

#include <string>

#include "base/numbers.hpp"

namespace warpfold::testing {

// The text of an operator file with random formulas, over the 8-bit types, the integer operators
// and the functions. It is valid for any type of its first input, x[m, n].
std::string draw_operator_file(Random& random);

// Likewise, with scans: alone, fused, one after another, and before and after reductions.
std::string draw_scan_file(Random& random);

// Likewise, with affine subscripts that may leave their range.
std::string draw_subscript_file(Random& random);

}  // namespace warpfold::testing
