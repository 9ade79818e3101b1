#pragma once

#include <cstdint>
#include <vector>

#include "measure/given.hpp"
#include "operator/operator.hpp"

// Seeded input data. Each function gives an entry for each of the problem's tensors, of which only
// the present inputs are filled. Bytes between the elements of a strided tensor are kInputFiller.
// Given inputs are copied as they are.
namespace warpfold {

// NaN in every floating-point type, so a stray read spoils the result.
inline constexpr std::byte kInputFiller{0xFF};

// Plain random values, for timing: denormals and NaN can change a kernel's speed.
std::vector<Tensor> random_inputs(const Signature& signature, const Problem& problem,
                                  std::uint64_t seed, const GivenInputs& given = {});

// So many such values, as a contiguous tensor.
Tensor random_values(DType dtype, std::int64_t count, std::uint64_t seed);

// Random rows mixed with rows of edge values. A problem with fewer rows than there are kinds of row
// meets the rest in later rounds.
std::vector<Tensor> edge_inputs(const Operator& op, const Problem& problem, std::uint64_t seed,
                                int round, const GivenInputs& given = {});
int edge_rounds(const Signature& signature, const Problem& problem, const GivenInputs& given = {});

// How many elements the longest of the problem's loop nests visits, or its largest tensor has.
std::int64_t count_visits(const Problem& problem);

}  // namespace warpfold
