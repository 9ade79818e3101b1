#pragma once

#include <filesystem>
#include <functional>
#include <vector>

// Lists the folders where NVIDIA's compilers may be installed: CUDA toolkits, conda environments
// and pip's wheels.
namespace warpfold {

// The folders in a colon-separated environment variable.
std::vector<std::filesystem::path> folders_in(const char* variable);

// Calls `accept` with each folder whose bin may hold ptxas, or whose lib or lib64 may hold NVRTC,
// in order of preference, until it returns true. Returns whether it did.
bool search_toolkits(const std::function<bool(const std::filesystem::path&)>& accept);

}  // namespace warpfold
