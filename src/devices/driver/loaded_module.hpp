#pragma once

#include <bit>
#include <map>
#include <string>
#include <utility>

#include "base/error.hpp"
#include "devices/code.hpp"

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

  // Looks up a launch's symbols, for fill_symbols.
  void admit_symbols(const Dispatch& launch) {
    for (const auto& [name, bytes] : launch.form.symbols) {
      if (!symbols_.contains(name)) {
        Variable found;
        driver_.check(
            "finding the symbol " + name,
            driver_.module_global.unchecked(&found.address, &found.bytes, handle_, name.c_str()));
        symbols_.emplace(name, found);
      }
      if (const std::size_t room = symbols_.at(name).bytes; std::cmp_greater(bytes, room)) {
        fail<DeviceError>("cannot launch {}: {} has {} bytes, and its tensor {}", launch.kernel,
                          name, room, bytes);
      }
    }
  }

  // Queues the copies into the symbols, and returns the slots that are the kernel's own.
  template <typename StreamHandle>
  std::span<const std::uint64_t> fill_symbols(const Dispatch& launch,
                                              std::span<const std::uint64_t> slots,
                                              StreamHandle stream) const {
    const std::size_t own = slots.size() - launch.form.symbols.size();
    for (std::size_t next = own; const auto& [name, bytes] : launch.form.symbols) {
      driver_.copy_on_device(symbols_.at(name).address, std::bit_cast<Address>(slots[next++]),
                             bytes, stream);
    }
    return slots.first(own);
  }

 private:
  using Address = typename Driver::DeviceAddress;
  struct Variable {
    Address address{};
    std::size_t bytes = 0;
  };

  const Driver& driver_;
  Handle handle_;
  std::map<std::string, Kernel> kernels_;
  std::map<std::string, Variable> symbols_;
};

}  // namespace warpfold
