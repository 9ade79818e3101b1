#pragma once

#include <cstdint>
#include <optional>

#include "measure/oracle.hpp"
#include "measure/timer.hpp"

// Rejects timings that are faster than the device's memory allows, as a faulty clock may give.
namespace warpfold {

// The limit for one problem. The device must outlive it.
class SpeedLimit {
 public:
  // Measures the bandwidth of a plain copy.
  SpeedLimit(Device& device, const Oracle& oracle, Cache cache);

  std::optional<double> copy_gbps() const { return copy_gbps_; }

  // Before it rejects a time by the copy's bandwidth, it measures that again, since another process
  // may have slowed the first measurement.
  bool allows(double time_us);

 private:
  Device& device_;
  Cache cache_;
  std::int64_t bytes_;
  std::int64_t certain_bytes_;
  std::optional<double> copy_gbps_;
};

}  // namespace warpfold
