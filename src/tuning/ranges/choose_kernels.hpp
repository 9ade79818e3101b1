#pragma once

#include <cstddef>
#include <limits>
#include <vector>

// Picks a small kernel set for a shape range, from each kernel's time at each sample shape.
namespace warpfold {

inline constexpr double kCannotServe = std::numeric_limits<double>::infinity();

// `losses[k][p]` is log(kernel k's time at shape p / the best time there), or kCannotServe. Returns
// the indices of at most `most` kernels, chosen by local search to minimise the mean loss when each
// shape uses its best one. At least one of them can run every shape; if no kernel can, the result
// is empty.
std::vector<std::size_t> choose_kernels(const std::vector<std::vector<double>>& losses,
                                        std::size_t most);

}  // namespace warpfold
