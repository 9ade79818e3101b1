#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "problem/signature.hpp"
#include "problem/tensor.hpp"

// Recognises, from the signature alone, an operator in which every row of the first input meets the
// same second operand: a linear layer's weights, or attention's keys. How many rows share that
// operand decides which schedule is right, so a bundle needs a kernel for each class of counts.
namespace warpfold {

struct Contraction {
  int operand = 0;      // The tensor that is shared.
  int shared = 0;       // The index of the rows that share it: a batch, or the heads of a group.
  IndexSet batch = 0;   // The other kept indices of the first input.
  IndexSet own = 0;     // The kept indices that the first input lacks.
  IndexSet looped = 0;  // The reduced indices that may be long.
  // A short reduced index along which the operand is contiguous, inside the looped ones: the width
  // of a head, or the bytes of a quantised block. Kernels gain much from knowing its size.
  std::optional<int> inner;
};

std::optional<Contraction> find_contraction(const Signature& signature);

// A class of counts of the rows that share the operand, and the count that stands for it.
struct BatchBand {
  std::string_view name;
  std::int64_t usual = 1;
  std::int64_t least = 1;
  std::int64_t most = kMaxElements;
};

// In rising order, and together covering every count.
std::vector<BatchBand> batch_bands(const Signature& signature, const Contraction& contraction);

BatchBand band_of(const Signature& signature, const Contraction& contraction, std::int64_t rows);

// The sizes of the inner index that get kernels of their own. Empty if there is no such index.
Extents usual_inner_sizes(const Signature& signature, const Contraction& contraction);

// The size of each index in a typical problem, with this many rows and this inner size.
Extents usual_sizes(const Signature& signature, const Contraction& contraction, std::int64_t rows,
                    std::int64_t inner);

// The inputs that can lie interleaved with the operand, block by block, as a GGUF file's scales do
// with its weights. They include the operand, unless there are none.
std::vector<int> interleaved_inputs(const Signature& signature, const Contraction& contraction);

}  // namespace warpfold
