#pragma once

#include <cstdint>

#include "operator/operator.hpp"

// Generates seeded data for index and offsets inputs. Offsets always rise from 0 to the extent of
// the index that they divide into segments.
namespace warpfold {

// Indices are uniform and in range, and offsets cut at uniform places.
Tensor random_positions(const Signature& signature, const Problem& problem, int tensor,
                        std::uint64_t seed);

// For checking. Indices also include both ends of their range, the scalars that the operator
// compares them with, and a few values out of range. Offsets give some empty segments and a few
// huge ones.
Tensor edge_positions(const Operator& op, const Problem& problem, int tensor, std::uint64_t seed);

}  // namespace warpfold
