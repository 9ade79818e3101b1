#pragma once

#include <optional>
#include <vector>

#include "deploy/logged_kernels.hpp"
#include "problem/size_limits.hpp"

// Decides at which sizes a tuned schedule may take the place of an untuned one. A schedule that
// wins at one shape can be several times slower than the fallback at a distant one, so it serves
// only where timings speak for it.
namespace warpfold {

// A timing holds for sizes within this factor of the timed ones.
inline constexpr int kSimilarFactor = 2;
// The factor for a range's sample shapes, whose row counts lie eightfold apart.
inline constexpr int kSampleRowsFactor = 3;

// The sizes for which a timing at the task still holds. `rows_factor` is for the indices that vary
// with the batch.
SizeLimits similar_sizes(const Signature& signature, const Task& task,
                         int rows_factor = kSimilarFactor);

// A quick test, which is true if the task's similar_sizes can hold `sizes`.
bool may_be_similar(const Signature& signature, const TaskSize& task, const Extents& sizes);

// Where the kernel comes before a bundle's fallbacks. Absent for a batch-invariant one, which must
// serve every size that it can.
std::optional<std::vector<SizeLimits>> served_sizes(const Signature& signature,
                                                    const LoggedKernel& logged);

}  // namespace warpfold
