#pragma once

#include <map>
#include <string>

#include "base/error.hpp"
#include "devices/device.hpp"

// A module that the CUDA or HIP driver has loaded, and the kernels looked up in it so far.
namespace warpfold {

// `Kernel` holds the driver's `function` handle, and whatever else the API keeps for a kernel.
template <typename Driver, typename Handle, typename Kernel>
class LoadedModule {
 public:
  // Takes ownership of `handle`.
  LoadedModule(const Driver& driver, Handle handle) : driver_(driver), handle_(handle) {}
  LoadedModule(const LoadedModule&) = delete;
  LoadedModule& operator=(const LoadedModule&) = delete;
  ~LoadedModule() {
    if (handle_ != nullptr) driver_.module_unload.unchecked(handle_);
  }

  // As Code::abandon.
  void abandon() { handle_ = nullptr; }

  // The first time that a name is asked for, calls describe(function, code) to make its Kernel.
  // `code` is the lookup's result, which `describe` must check: a driver that loads lazily finds
  // only now that it cannot use the binary.
  template <typename Describe>
  Kernel& find(const std::string& name, const Describe& describe) {
    if (const auto known = kernels_.find(name); known != kernels_.end()) return known->second;
    decltype(Kernel::function) function = nullptr;
    const int code = driver_.module_function.unchecked(&function, handle_, name.c_str());
    if (code == Driver::kNoSuchKernel) fail<DeviceError>("the binary has no kernel '{}'", name);
    return kernels_.emplace(name, describe(function, code)).first->second;
  }

 private:
  const Driver& driver_;
  Handle handle_;
  std::map<std::string, Kernel> kernels_;
};

}  // namespace warpfold
