#include "measure/speed_limit.hpp"

#include <algorithm>

namespace warpfold {
namespace {

// More than the first-level cache of any core or multiprocessor gives.
constexpr double kMostGbpsPerUnit = 2000;

// A kernel that only reads can be a few times as fast as a copy.
constexpr double kMostOverCopy = 10;
constexpr std::int64_t kLeastComparedBytes = 1 << 20;  // A smaller copy is mostly overhead.

}  // namespace

SpeedLimit::SpeedLimit(Device& device, const Oracle& oracle, Cache cache)
    : device_(device),
      cache_(cache),
      bytes_(oracle.problem.bytes()),
      certain_bytes_(oracle.certain_bytes),
      copy_gbps_(measure_copy_gbps(device, bytes_, cache)) {}

bool SpeedLimit::allows(double time_us) {
  const double gbps = 1e-3 * static_cast<double>(certain_bytes_) / time_us;
  const int units = device_.info().units;
  if (units > 0 && gbps > kMostGbpsPerUnit * units) return false;
  // A kernel that may touch far fewer bytes than the copy could run from a faster cache.
  if (!copy_gbps_ || certain_bytes_ < std::max(kLeastComparedBytes, bytes_ / 2)) return true;
  if (gbps > kMostOverCopy * *copy_gbps_) {
    copy_gbps_ = std::max(copy_gbps_, measure_copy_gbps(device_, bytes_, cache_));
  }
  return gbps <= kMostOverCopy * *copy_gbps_;
}

}  // namespace warpfold
