#pragma once

#include <optional>
#include <span>
#include <string>

#include "operator/operator.hpp"

namespace warpfold {

// Describes offsets that do not rise from 0 to their extent, or else the first value of an index
// input that is out of range and that a gather really uses: one that a `select` passes over is no
// fault. `tensors` has an entry for each of the problem's, of which only the inputs are read.
std::optional<std::string> find_bad_index(const Operator& op, const Problem& problem,
                                          std::span<const Tensor> tensors);

// The same, of the offsets alone.
std::optional<std::string> find_bad_offsets(const Operator& op, const Problem& problem,
                                            std::span<const Tensor> tensors);

}  // namespace warpfold
