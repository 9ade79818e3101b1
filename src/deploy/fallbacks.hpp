#pragma once

#include <optional>
#include <vector>

#include "deploy/tensor_types.hpp"
#include "kernels/provider.hpp"
#include "problem/plan.hpp"

// Makes the general problems that a bundle's variants and fallbacks are compiled for. Their kernels
// accept tensors that nobody tuned for.
namespace warpfold {

// The problem with the same rows, densely packed, and a fixed typical number of them. It is only
// for choosing a default schedule that does not depend on the batch.
Problem with_usual_batch(const Signature& signature, Problem problem);

// The problem with a dynamic size for every index outside the row. Absent if that changes nothing.
std::optional<Problem> with_any_batch(const Signature& signature, const Problem& problem);

// By dim: the sizes that a schedule tuned for this problem suits better than a fallback does. Empty
// if that is all sizes.
std::vector<Guard::Size> batch_limits(const Signature& signature, const Problem& problem);

// The problem with each tensor aligned only to its element size.
Problem with_any_address(Problem problem);

struct Fallback {
  Problem problem;
  int rank = 0;                     // A lower rank accepts fewer problems, and is faster on those.
  std::vector<Guard::Size> limits;  // By dim, if its schedule suits only some sizes.
  std::optional<Problem> model;     // If set, it takes this problem's default schedule.
};

// The schedule of the fallback with this space and this Fallback::model.
Config fallback_config(const KernelSpace& space, const Provider& op,
                       const std::optional<Problem>& model);

// Fallbacks that together accept any shape and layout. Throws InputError if the operator does not
// allow these types.
std::vector<Fallback> list_fallbacks(const Signature& signature, const TensorTypes& types,
                                     bool gpu);

// Fallbacks for reductions over no elements, where an index has size 0 but an output is not empty.
std::vector<Fallback> list_empty_fallbacks(const Signature& signature, const TensorTypes& types);

}  // namespace warpfold
