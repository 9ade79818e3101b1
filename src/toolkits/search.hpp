#pragma once

#include <filesystem>
#include <functional>
#include <vector>

// Where NVIDIA's compilers may be: in a CUDA toolkit, a conda environment, or pip's wheels.
namespace warpfold {

// The folders that an environment variable lists, with colons between them.
std::vector<std::filesystem::path> folders_in(const char* variable);

// Offers `accept` each folder whose bin may hold ptxas, or whose lib or lib64 may hold NVRTC, in
// the order of preference. Stops at the first that it takes, and says whether there was one.
bool search_toolkits(const std::function<bool(const std::filesystem::path&)>& accept);

}  // namespace warpfold
