#pragma once

#include <cstdint>
#include <filesystem>

#include "devices/device.hpp"
#include "problem/problem.hpp"

// Estimates the memory that a problem needs, to refuse one that is too large before allocating it.
namespace warpfold {

// About how much memory a worker needs for the problem: on the device for as long as it keeps the
// problem, and on the host at its peak.
std::int64_t device_bytes(const Problem& problem);
std::int64_t host_bytes(const Problem& problem, const DeviceInfo& device);

// These throw InputError if the problem is too large to check on this device and host, or if an
// input file is too large to read.
void require_memory(const Problem& problem, const DeviceInfo& device);
void require_memory(const std::filesystem::path& file);

}  // namespace warpfold
