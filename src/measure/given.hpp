#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "problem/problem.hpp"

namespace warpfold {

// The user's own data for some inputs, by their places in the signature. Each has the problem's
// layout.
using GivenInputs = std::map<int, Tensor>;

// What of an index or offsets input decides a kernel's speed, beside its size. Both figures are in
// doublings, so that graphs which are alike agree.
struct IndexPattern {
  int tensor = 0;
  int skew = 0;  // The largest degree over the mean.
  int jump = 0;  // The mean distance from one index to the next. Offsets have none.
};

std::vector<IndexPattern> find_patterns(const Signature& signature, const Problem& problem,
                                        const GivenInputs& given);

}  // namespace warpfold
