#pragma once

#include <cstdint>
#include <vector>

#include "measure/given.hpp"
#include "operator/operator.hpp"

// Generates seeded input data for checking and timing. The `_inputs` functions return an entry for
// each of the problem's tensors, and fill only the inputs that are present. Given inputs are copied
// as they are, and the gaps in a generated strided tensor hold kInputFiller.
namespace warpfold {

// NaN in every floating-point type, so a stray read spoils the result.
inline constexpr std::byte kInputFiller{0xFF};

// Plain random values, for timing: denormals and NaN can change a kernel's speed.
std::vector<Tensor> random_inputs(const Signature& signature, const Problem& problem,
                                  std::uint64_t seed, const GivenInputs& given = {});

// `count` plain random values, as a contiguous tensor.
Tensor random_values(DType dtype, std::int64_t count, std::uint64_t seed);

// Inputs for checking: random rows mixed with rows of edge cases, such as NaN, infinities and ties.
// A problem with too few rows for all the cases gets the rest in later rounds.
std::vector<Tensor> edge_inputs(const Operator& op, const Problem& problem, std::uint64_t seed,
                                int round, const GivenInputs& given = {});
// As edge_inputs, but only with finite, moderate values, for kernels that promise no more.
std::vector<Tensor> moderate_inputs(const Operator& op, const Problem& problem, std::uint64_t seed,
                                    int round, const GivenInputs& given = {});
inline constexpr int kModerateKinds = 5;  // Of rows.
int edge_rounds(const Signature& signature, const Problem& problem, const GivenInputs& given = {});

// A measure of the problem's work: the elements in its largest loop nest or its largest tensor.
std::int64_t count_visits(const Problem& problem);

}  // namespace warpfold
