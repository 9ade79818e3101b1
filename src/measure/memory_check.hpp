#pragma once

#include <cstdint>
#include <filesystem>

#include "devices/device.hpp"
#include "problem/problem.hpp"

namespace warpfold {

// About what a worker takes for the problem: of the device's memory for as long as it keeps the
// problem, and of the host's at most.
std::int64_t device_bytes(const Problem& problem);
std::int64_t host_bytes(const Problem& problem, const DeviceInfo& device);

// Both throw InputError, before anything is allocated: if the device or the host has no room to
// check the problem, or the host none to read the file of an input.
void require_memory(const Problem& problem, const DeviceInfo& device);
void require_memory(const std::filesystem::path& file);

}  // namespace warpfold
