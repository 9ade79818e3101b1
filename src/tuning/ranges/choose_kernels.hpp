#pragma once

#include <cstddef>
#include <limits>
#include <vector>

namespace warpfold {

inline constexpr double kCannotServe = std::numeric_limits<double>::infinity();

// `losses[k][p]` is the logarithm of kernel k's time at point p over the best time there. This
// chooses at most `most` kernels, so that the mean over the points of the least loss is small. At
// least one of them serves every point; with no such kernel, it chooses none.
std::vector<std::size_t> choose_kernels(const std::vector<std::vector<double>>& losses,
                                        std::size_t most);

}  // namespace warpfold
