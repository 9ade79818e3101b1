#include "deploy/served_sizes.hpp"

#include <algorithm>

#include "base/numbers.hpp"
#include "deploy/contraction.hpp"
#include "problem/distance.hpp"
#include "target/target.hpp"

namespace warpfold {
namespace {

// A problem of this size is out of the caches and keeps every core busy, so more rows only add
// time, to every schedule alike.
constexpr std::int64_t kSaturatingCpuBytes = std::int64_t{32} << 20;
constexpr std::int64_t kSaturatingGpuBytes = std::int64_t{256} << 20;

// With fewer rows to share an operand, one more can double the tiles that a schedule needs.
constexpr std::int64_t kLeastSmoothRows = 24;

}  // namespace

SizeLimits similar_sizes(const Signature& signature, const Task& task, int rows_factor) {
  const Extents& sizes = task.sizes;
  SizeLimits limits{sizes, sizes};
  if (sizes.size() != signature.indices.size()) return limits;
  const std::optional<Contraction> contraction = find_contraction(signature);
  const bool on_cpu = task.key.backend == name(Backend::cpu);
  const bool saturates =
      !contraction && task.bytes >= (on_cpu ? kSaturatingCpuBytes : kSaturatingGpuBytes);
  const auto largest = std::ranges::max_element(sizes) - sizes.begin();
  for (int i = 0; i < std::ssize(sizes); ++i) {
    if (indices_are_alike(signature) && i != largest) continue;  // Only their product counts.
    const bool is_batch = contains(batch_indices(signature), i);
    const int factor = is_batch ? rows_factor : kSimilarFactor;
    limits.least[i] = ceil_div(sizes[i], factor);
    limits.most[i] = is_batch && saturates ? kMaxElements : sizes[i] * factor;
  }
  if (contraction) {
    const int shared = contraction->shared;
    const bool is_smooth = sizes[shared] >= kLeastSmoothRows;
    limits.least[shared] =
        is_smooth ? std::max(limits.least[shared], kLeastSmoothRows) : sizes[shared];
    if (!is_smooth) limits.most[shared] = sizes[shared];
  }
  return limits;
}

bool may_be_similar(const Signature& signature, const TaskSize& task, const Extents& sizes) {
  if (task.sizes.size() != sizes.size()) return false;
  const auto is_near = [&](double tuned, double wanted, bool is_batch) {
    const int factor = is_batch ? kSampleRowsFactor : kSimilarFactor;
    return tuned <= wanted * factor &&
           (wanted <= tuned * factor || (is_batch && task.bytes >= kSaturatingCpuBytes));
  };
  bool each_is_near = true;
  double tuned_total = 1, wanted_total = 1;
  for (int i = 0; i < std::ssize(sizes); ++i) {
    const auto tuned = static_cast<double>(task.sizes[i]), wanted = static_cast<double>(sizes[i]);
    each_is_near = each_is_near && is_near(tuned, wanted, contains(batch_indices(signature), i));
    tuned_total *= tuned;
    wanted_total *= wanted;
  }
  return each_is_near || (indices_are_alike(signature) && is_near(tuned_total, wanted_total, true));
}

std::optional<std::vector<SizeLimits>> served_sizes(const Signature& signature,
                                                    const LoggedKernel& logged) {
  const Task& task = logged.point.task;
  if (task.traits.batch_invariant) return std::nullopt;
  return logged.faster_at ? *logged.faster_at : std::vector{similar_sizes(signature, task)};
}

}  // namespace warpfold
