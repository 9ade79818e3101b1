#pragma once

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

// What this machine has, for tests that skip without it. None of it asks warpfold, since a fault in
// its own lookup must fail those tests.
namespace warpfold::installed {

inline bool has_opencl_device() {
  void* const loader = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  if (loader == nullptr) return false;
  const auto list_platforms =
      reinterpret_cast<int (*)(unsigned, void**, unsigned*)>(dlsym(loader, "clGetPlatformIDs"));
  const auto list_devices =
      reinterpret_cast<int (*)(void*, unsigned long, unsigned, void**, unsigned*)>(
          dlsym(loader, "clGetDeviceIDs"));
  unsigned count = 0;
  if (list_platforms(0, nullptr, &count) != 0) return false;
  std::vector<void*> platforms(count);
  list_platforms(count, platforms.data(), nullptr);
  return std::ranges::any_of(platforms, [&](void* platform) {
    constexpr unsigned long kAllTypes = 0xFFFFFFFF;
    return list_devices(platform, kAllTypes, 0, nullptr, &count) == 0 && count > 0;
  });
}

inline bool cuda_toolkit_has(const std::string& file) {
  const char* const home = std::getenv("CUDA_HOME");
  return (home != nullptr && access((home + ("/" + file)).c_str(), F_OK) == 0) ||
         access(("/usr/local/cuda/" + file).c_str(), F_OK) == 0;
}

// One that knows the architecture.
inline bool has_ptxas(const std::string& arch) {
  const std::string command =
      R"(PATH="$PATH:${CUDA_HOME:-/usr/local/cuda}/bin:/usr/local/cuda/bin"; )"
      "ptxas --help 2>&1 | grep -qw " +
      arch;
  return std::system(command.c_str()) == 0;
}

inline bool has_nvrtc(int major) {
  const std::string name = "libnvrtc.so." + std::to_string(major);
  const std::string versioned = "/usr/local/cuda-" + std::to_string(major) + "/lib64/" + name;
  if (cuda_toolkit_has("lib64/" + name) || cuda_toolkit_has("lib/" + name) ||
      access(versioned.c_str(), F_OK) == 0) {
    return true;
  }
  void* const library = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL);
  return library != nullptr && dlclose(library) == 0;
}

inline bool has_nvrtc() {
  static const bool found = has_nvrtc(12) || has_nvrtc(13);
  return found;
}

}  // namespace warpfold::installed
