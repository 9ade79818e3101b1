#pragma once

#include <Eigen/Core>
#include <vector>

// Finds the products and ratios of sizes that a kernel's speed is likely to depend on, from the
// shape of its space alone. Constraints tie together the sizes that work together: if a block's
// tile must be a multiple of its threads, the two rise together among the valid configs, and their
// ratio is a thread's tile. Two sizes that share a limit fall as each other rises, and their
// product is what the limit counts.
namespace warpfold {

struct SizeCombination {
  Eigen::VectorXf exponents;  // 1, -1 or 0 for each size.
  double share = 0;           // Of the weight of all combinations. The shares sum to at most 1.
};

// `logarithms` has a row for each config, and a column for each size. No column may be constant.
// For each tied pair, the result has its ratio or product. For two pairs a/b and c/d, such as those
// of a tile's two axes, it also has ac/bd, ac and bd; and for ab and cd, it has abcd.
std::vector<SizeCombination> combine_sizes(const Eigen::MatrixXf& logarithms);

}  // namespace warpfold
