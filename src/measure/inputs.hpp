#pragma once

#include <cstdint>
#include <vector>

#include "problem/problem.hpp"

// Seeded input data. Each function gives an entry for each of the problem's tensors, of which only
// the present inputs are filled. Bytes between the elements of a strided tensor are kInputFiller.
namespace warpfold {

// NaN in every floating-point type, so a stray read spoils the result.
inline constexpr std::byte kInputFiller{0xFF};

// Plain random values, for timing: denormals and NaN can change a kernel's speed.
std::vector<Tensor> random_inputs(const Signature& signature, const Problem& problem,
                                  std::uint64_t seed);

// Random rows mixed with rows of edge values. A problem with fewer rows than there are kinds of row
// meets the rest in later rounds.
std::vector<Tensor> edge_inputs(const Signature& signature, const Problem& problem,
                                std::uint64_t seed, int round);
int edge_rounds(const Signature& signature, const Problem& problem);

}  // namespace warpfold
