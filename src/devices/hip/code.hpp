#pragma once

#include <memory>

#include "devices/code.hpp"
#include "devices/hip/driver.hpp"

// Loads an AMDGPU code object through HIP, and launches its kernels.
namespace warpfold::hip {

// `device` must be the current device. The code must not outlive the driver.
std::unique_ptr<Code> load_code(const Driver& driver, int device, const Binary& binary);

}  // namespace warpfold::hip
