#pragma once

#include <warpfold/runtime.h>

#include <optional>
#include <span>

#include "problem/index_uses.hpp"
#include "problem/problem.hpp"

// The slow path of the index check. An out-of-range index is harmless where the operator masks it,
// as with `ignore_index`, so this evaluates the operator's conditions to see whether it is really
// used.
namespace warpfold {

// A launch's arguments, in host memory. Any segment offsets have been checked already.
struct HostArguments {
  const Signature& signature;
  const Problem& problem;
  std::span<const DLTensor* const> tensors;
  std::span<const double> scalars;  // Those past the end have their defaults.
};

// Finds the first index that `use` loads which is out of range and which the operator follows (uses
// to address a tensor). Returns its offset from its tensor's origin. It does not allocate unless
// there are hundreds of nodes.
std::optional<std::int64_t> find_followed(const HostArguments& arguments, const IndexUses& uses,
                                          const IndexUses::Use& use);

}  // namespace warpfold
