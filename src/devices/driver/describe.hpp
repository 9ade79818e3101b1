#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "devices/device.hpp"
#include "devices/driver/call.hpp"

// The queries about a device that CUDA and HIP answer in the same way.
namespace warpfold {

// Completes `info` with the figures that both APIs report. `Attribute` is the API's enum of device
// attributes, and `device` is the driver's handle.
template <typename Attribute, typename Driver>
DeviceInfo with_common_figures(const Driver& driver, int device, DeviceInfo info) {
  info.units = driver.attribute(Attribute::units, device);
  info.warp = driver.attribute(Attribute::warp, device);
  info.max_threads = driver.attribute(Attribute::max_threads, device);
  info.threads_per_unit = driver.attribute(Attribute::threads_per_unit, device);
  info.registers_per_unit = driver.attribute(Attribute::registers_per_unit, device);
  info.shared_per_unit = driver.attribute(Attribute::shared_per_unit, device);
  info.memory_bytes = static_cast<std::int64_t>(query(driver.device_memory, device));
  return info;
}

template <typename Driver>
std::vector<DeviceInfo> describe_all(DeviceInfo (*describe)(const Driver&, int ordinal)) {
  const Driver driver;
  const int count = driver.count_devices();
  std::vector<DeviceInfo> devices;
  devices.reserve(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) devices.push_back(describe(driver, ordinal));
  return devices;
}

}  // namespace warpfold
