#pragma once

#include <warpfold/runtime.h>

#include <memory>
#include <optional>
#include <span>

#include "devices/code.hpp"
#include "problem/index_uses.hpp"
#include "problem/problem.hpp"

namespace warpfold {

// Reads a call's index inputs and offsets, which must be in the CPU's memory, before its kernel
// does.
class IndexCheck {
 public:
  // Null if the operator has neither. `uses` is null for a bundle that did not record them. Then a
  // value out of range is legal only if it equals an integer scalar, such as `ignore_index`.
  static std::unique_ptr<const IndexCheck> make(const Signature& signature,
                                                std::shared_ptr<const IndexUses> uses,
                                                const Problem& problem);

  // Throws an InputError that names the first element at fault. The tensors must fit the problem.
  // Scalars past those given have their defaults.
  void run(const Signature& signature, std::span<const DLTensor* const> tensors,
           std::span<const double> scalars, const LaunchQueue& queue) const;

 private:
  Problem problem_;
  std::shared_ptr<const IndexUses> uses_;
  bool assumed_ = false;
};

}  // namespace warpfold
