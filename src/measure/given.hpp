#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "problem/problem.hpp"

// Input data that the user supplies in place of generated data.
namespace warpfold {

// Keyed by the input's position in the signature. Each tensor has the problem's layout.
using GivenInputs = std::map<int, Tensor>;

// The properties of an index or offsets input, besides its size, that affect a kernel's speed. Both
// are base-2 logarithms, rounded down, so that similar graphs get the same pattern.
struct IndexPattern {
  int tensor = 0;
  int skew = 0;  // The largest degree divided by the mean degree.
  int jump = 0;  // The mean distance from one index to the next. Offsets have none.
};

std::vector<IndexPattern> find_patterns(const Signature& signature, const Problem& problem,
                                        const GivenInputs& given);

}  // namespace warpfold
