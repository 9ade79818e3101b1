#pragma once

#include <vector>

#include "problem/axes.hpp"

// A box of sizes, which says where a tuned kernel may take the place of an untuned one.
namespace warpfold {

struct SizeLimits {
  Extents least;  // By index, as is `most`. Both ends are included.
  Extents most;

  // The dims of a purely elementwise operator merge across its indices, so there only the product
  // of the sizes counts.
  bool contain(const Signature& signature, const Extents& sizes) const {
    if (least.size() != sizes.size() || most.size() != sizes.size()) return false;
    bool each_is_within = true;
    double low = 1, high = 1, total = 1;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      each_is_within = each_is_within && least[i] <= sizes[i] && sizes[i] <= most[i];
      low *= static_cast<double>(least[i]);
      high *= static_cast<double>(most[i]);
      total *= static_cast<double>(sizes[i]);
    }
    return each_is_within || (low <= total && total <= high && indices_are_alike(signature));
  }
};

}  // namespace warpfold
