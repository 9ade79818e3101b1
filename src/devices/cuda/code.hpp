#pragma once

#include <memory>

#include "devices/code.hpp"
#include "devices/cuda/driver.hpp"

// Loads PTX or a cubin through the CUDA driver, and launches its kernels.
namespace warpfold::cuda {

// Loads into the current context, which must be on `device`. The code must not outlive the driver.
std::unique_ptr<Code> load_code(const Driver& driver, int device, const Binary& binary);

}  // namespace warpfold::cuda
