#pragma once

#include <cstdint>

#include "operator/operator.hpp"

// Seeded data for index and offsets inputs. Offsets always rise from 0 to their target's extent.
namespace warpfold {

// Indices are uniform and in range, and offsets cut at uniform places.
Tensor random_positions(const Signature& signature, const Problem& problem, int tensor,
                        std::uint64_t seed);

// Indices also hold both ends of their range, what the operator compares them with, and a few that
// are out of range. Offsets have empty segments and a few huge ones.
Tensor edge_positions(const Operator& op, const Problem& problem, int tensor, std::uint64_t seed);

}  // namespace warpfold
