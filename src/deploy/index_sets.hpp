#pragma once

#include <algorithm>
#include <cmath>
#include <iterator>

#include "problem/signature.hpp"

// Sets of an operator's indices, and the sharing of a size among them.
namespace warpfold {

inline IndexSet all_indices(const Signature& signature) {
  return only(static_cast<int>(signature.indices.size())) - 1;
}

inline IndexSet fixed_indices(const Signature& signature) {
  IndexSet fixed = 0;
  for (int i = 0; i < std::ssize(signature.sizes); ++i)
    fixed |= signature.sizes[i] > 0 ? only(i) : 0;
  return fixed;
}

// One of `count` equal factors of `size`, as a power of two.
inline std::int64_t share_of(std::int64_t size, int count) {
  return std::int64_t{1} << std::max(1L, std::lround(std::log2(size) / count));
}

}  // namespace warpfold
