#pragma once

#include <cstdint>
#include <optional>

#include "measure/oracle.hpp"
#include "measure/timer.hpp"

namespace warpfold {

// How fast the device's memory lets a kernel for one problem be. The device must outlive it.
class SpeedLimit {
 public:
  // Measures the device's copy.
  SpeedLimit(Device& device, const Oracle& oracle, Cache cache);

  std::optional<double> copy_gbps() const { return copy_gbps_; }

  // Before it refuses a time it measures the copy again, since a neighbour may have slowed that.
  bool allows(double time_us);

 private:
  Device& device_;
  Cache cache_;
  std::int64_t bytes_;
  std::int64_t certain_bytes_;
  std::optional<double> copy_gbps_;
};

}  // namespace warpfold
