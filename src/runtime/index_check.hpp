#pragma once

#include <warpfold/runtime.h>

#include <memory>
#include <optional>
#include <span>

#include "devices/code.hpp"
#include "problem/index_uses.hpp"
#include "problem/problem.hpp"

// Bounds checks for index inputs and segment offsets. They run on the host before a CPU kernel, so
// that a bad index gives an error and not a stray memory access.
namespace warpfold {

// The tensors must be in host memory.
class IndexCheck {
 public:
  // Null if the operator has no index inputs or offsets. `uses` is null if the bundle did not
  // record them; an out-of-range index is then allowed only if it equals an integer scalar, such as
  // `ignore_index`.
  static std::unique_ptr<const IndexCheck> make(const Signature& signature,
                                                std::shared_ptr<const IndexUses> uses,
                                                const Problem& problem);

  // Throws an InputError that names the first bad element. The tensors must match the problem.
  // Scalars beyond the end of `scalars` have their defaults.
  void run(const Signature& signature, std::span<const DLTensor* const> tensors,
           std::span<const double> scalars, const LaunchQueue& queue) const;

 private:
  Problem problem_;
  std::shared_ptr<const IndexUses> uses_;
  bool assumed_ = false;
};

}  // namespace warpfold
