#pragma once

#include <memory>
#include <vector>

#include "devices/device.hpp"

// What list_devices and open_device choose between.
namespace warpfold {

namespace cpu {
std::vector<DeviceInfo> list();
std::unique_ptr<Device> open(int ordinal);
}  // namespace cpu

namespace cuda {
std::vector<DeviceInfo> list();
std::unique_ptr<Device> open(int ordinal);
}  // namespace cuda

namespace hip {
std::vector<DeviceInfo> list();
std::unique_ptr<Device> open(int ordinal);
}  // namespace hip

namespace opencl {
std::vector<DeviceInfo> list();
std::unique_ptr<Device> open(int ordinal);
}  // namespace opencl

}  // namespace warpfold
