#pragma once

#include <cstdlib>

// Turns off the drivers' on-disk kernel caches. Otherwise thousands of candidates, which are never
// loaded again, would evict the kernels of the user's other programs.
namespace warpfold {

// It changes the environment, so call it only in warpfold's own processes, before they start a
// thread or a driver.
inline void disable_jit_caches() {
  setenv("CUDA_CACHE_DISABLE", "1", 1);    // NVIDIA's CUDA and OpenCL.
  setenv("NEO_CACHE_PERSISTENT", "0", 1);  // Intel's OpenCL.
}

}  // namespace warpfold
