#pragma once

#include <warpfold/runtime.h>

#include <optional>
#include <span>

#include "problem/index_uses.hpp"
#include "problem/problem.hpp"

namespace warpfold {

// A launch's arguments, in the CPU's memory. Its offsets are valid.
struct HostArguments {
  const Signature& signature;
  const Problem& problem;
  std::span<const DLTensor* const> tensors;
  std::span<const double> scalars;  // Those past the end have their defaults.
};

// The first element that the use loads which is out of range and followed, as an offset from its
// tensor's origin. It allocates nothing unless there are hundreds of nodes.
std::optional<std::int64_t> find_followed(const HostArguments& arguments, const IndexUses& uses,
                                          const IndexUses::Use& use);

}  // namespace warpfold
