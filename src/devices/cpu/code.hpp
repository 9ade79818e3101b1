#pragma once

#include <memory>

#include "devices/code.hpp"

// Loads a shared object of CPU kernels from memory, and runs their blocks on the host's threads.
namespace warpfold::cpu {

std::unique_ptr<Code> load_code(const Binary& binary);

}  // namespace warpfold::cpu
