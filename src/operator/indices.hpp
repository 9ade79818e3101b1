#pragma once

#include <optional>
#include <span>
#include <string>

#include "operator/operator.hpp"

// Validates the values in an operator's index and offsets inputs.
namespace warpfold {

// Returns a message for offsets that do not rise from 0 to their extent, or else for the first
// out-of-range index that a gather really uses. One that a `select` discards is no error. `tensors`
// has an entry for each of the problem's, but only the inputs are read.
std::optional<std::string> find_bad_index(const Operator& op, const Problem& problem,
                                          std::span<const Tensor> tensors);

// The same, but checks only the offsets.
std::optional<std::string> find_bad_offsets(const Operator& op, const Problem& problem,
                                            std::span<const Tensor> tensors);

}  // namespace warpfold
