#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>

#include "devices/device.hpp"

// The low-level interface for loading and launching kernels, on memory and streams that the caller
// owns. Both Device (for tuning) and the runtime are built on it, so a kernel is deployed exactly
// as it was timed.
namespace warpfold {

// CUDA allows 4096 bytes of parameters, and each may take 8.
inline constexpr std::size_t kMaxArguments = 512;

// A kernel's arguments. Each value is in the first `sizes[i]` bytes of its slot.
struct RawArguments {
  std::span<const std::uint64_t> slots;
  std::span<const std::uint8_t> sizes;
  // OpenCL only, where a pointer's slot holds its buffer: the offset in bytes, or kNoPointer.
  std::span<const std::int64_t> offsets;
  static constexpr std::int64_t kNoPointer = -1;
};

template <typename Value>
std::uint64_t to_slot(Value value) {
  std::uint64_t slot = 0;
  std::memcpy(&slot, static_cast<const void*>(&value), sizeof value);  // NOLINT(bugprone-sizeof-*)
  return slot;
}

// Where a launch runs: on a GPU stream, or on a CPU thread pool, which is TBB's by default.
struct LaunchQueue {
  using Body = void(void* work, std::int64_t first, std::int64_t end);
  void* stream = nullptr;
  void (*parallel_for)(void* pool, std::int64_t count, Body* body, void* work) = nullptr;
  void* pool = nullptr;
};

// This device and driver can never run the binary or launch, so retrying is useless, but another
// kernel may work.
class UnfitError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

// A loaded binary. Its context must be current for every call, and when it is destroyed.
class Code {
 public:
  virtual ~Code() = default;

  // Checks a launch against the kernel's and the device's limits, and returns the kernel's handle
  // for `start`. It is not thread-safe.
  virtual void* admit(const Dispatch& launch) = 0;

  // Starts an admitted launch with `arguments`, ignoring `launch.arguments`. It does not allocate,
  // and is thread-safe.
  virtual void start(const Dispatch& launch, void* kernel, const RawArguments& arguments,
                     const LaunchQueue& queue) const = 0;

  virtual Resources resources(const std::string& /*kernel*/) { return {}; }

  // Stops the destructor from unloading the binary. This is for when its context is not current, or
  // is already destroyed; destroying a context unloads its code.
  virtual void abandon() {}
};

// One API, as the runtime uses it: within the contexts of the calling program. It is thread-safe.
class Platform {
 public:
  struct SavedContext {
    std::uint64_t context = 0;  // A unique id, never reused within this API.
    bool switched = false;
    int previous = 0;
  };

  // Makes a device current on this thread, and restores the previous one at the end of the scope.
  // For CUDA, it keeps the thread's context if that is on this device, and otherwise uses the
  // device's primary context.
  class Scope {
   public:
    Scope(Platform& platform, int ordinal) : platform_(platform), saved_(platform.enter(ordinal)) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      if (saved_.switched) platform_.leave(saved_);
    }
    std::uint64_t context() const { return saved_.context; }

   private:
    Platform& platform_;
    SavedContext saved_;
  };

  virtual ~Platform() = default;

  // The ordinal that the other calls take, for a tensor's data and its DLPack device id. They
  // differ for OpenCL, where only a buffer tells which context is meant.
  virtual int locate(void* /*data*/, int device_id) { return device_id; }

  // For the CPU, `arch` is the highest instruction-set level that it supports.
  virtual DeviceInfo info(int ordinal) const = 0;

  // Call it within a Scope of that device. The code must not outlive the platform.
  virtual std::unique_ptr<Code> load(int ordinal, const Binary& binary) const = 0;

 private:
  virtual SavedContext enter(int /*ordinal*/) { return {}; }
  virtual void leave(const SavedContext& /*saved*/) noexcept {}
};

// Throws an InputError that says what to do if there is no driver or device.
std::unique_ptr<Platform> open_platform(Api api);

}  // namespace warpfold
