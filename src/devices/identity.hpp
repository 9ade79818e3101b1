#pragma once

#include <array>
#include <string>

#include "devices/device.hpp"
#include "devices/driver/call.hpp"

// Identifies a physical GPU, so that processes can tell whether they are using the same one.
namespace warpfold {

// An id that is the same in every process on a host, whichever devices are visible to it. Empty for
// a device that runs on the host's own cores.
std::string identify(const DeviceInfo& device);

// Only tuning needs these calls, so they are not members of the Drivers.
// tests/devices/identity_test.cpp checks them against the vendors' headers.
using Uuid = std::array<unsigned char, 16>;
using CudaUuidCall = Call<"cuDeviceGetUuid_v2", Uuid*, int>;       // Each MIG slice has its own.
using HipBusCall = Call<"hipDeviceGetPCIBusId", char*, int, int>;  // Some AMD GPUs have no UUID.
inline constexpr unsigned kOpenclUuidQuery = 0x106a;

}  // namespace warpfold
