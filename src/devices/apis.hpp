#pragma once

#include <memory>
#include <vector>

#include "devices/code.hpp"
#include "devices/device.hpp"

// Each API's entry points, to which list_devices, open_device and open_platform dispatch.
namespace warpfold {

namespace cpu {
std::vector<DeviceInfo> list();
std::unique_ptr<Device> open(int ordinal);
std::unique_ptr<Platform> open_platform();
}  // namespace cpu

namespace cuda {
std::vector<DeviceInfo> list();
std::unique_ptr<Device> open(int ordinal);
std::unique_ptr<Platform> open_platform();
}  // namespace cuda

namespace hip {
std::vector<DeviceInfo> list();
std::unique_ptr<Device> open(int ordinal);
std::unique_ptr<Platform> open_platform();
}  // namespace hip

namespace opencl {
std::vector<DeviceInfo> list();
std::unique_ptr<Device> open(int ordinal);
std::unique_ptr<warpfold::Platform> open_platform();
}  // namespace opencl

}  // namespace warpfold
