#pragma once

#include "kernels/provider.hpp"

// The provider of a user's own CUDA, HIP, OpenCL or C kernel, from a kernel file or a T1 file.
namespace warpfold {

// Both return null for a file of another kind, and throw InputError. The first takes the user's
// file, and reads those that it names. The second takes what KernelProvider::file gave.
Provider load_user_kernel(const OperatorFile& file);
Provider unpack_user_kernel(const OperatorFile& file);

}  // namespace warpfold
