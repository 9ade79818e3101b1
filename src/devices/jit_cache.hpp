#pragma once

#include <cstdlib>

namespace warpfold {

// Keeps what this process loads out of the drivers' caches on disk. Thousands of candidates that
// are never loaded again would push out the kernels of the user's other programs. It changes the
// environment, so it is only for a process of our own, before it starts a thread or a driver.
inline void disable_jit_caches() {
  setenv("CUDA_CACHE_DISABLE", "1", 1);    // NVIDIA's CUDA and OpenCL.
  setenv("NEO_CACHE_PERSISTENT", "0", 1);  // Intel's OpenCL.
}

}  // namespace warpfold
