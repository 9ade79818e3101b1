#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>

#include "devices/device.hpp"

// Loading and launching alone, on memory and streams that belong to someone else. A Device is
// built on this, and so is the runtime, so a kernel is deployed as it was timed.
namespace warpfold {

// CUDA takes 4096 bytes of parameters.
inline constexpr std::size_t kMaxArguments = 512;

// Each value lies in the first bytes of its slot.
struct RawArguments {
  std::span<const std::uint64_t> slots;
  std::span<const std::uint8_t> sizes;
};

template <typename Value>
std::uint64_t to_slot(Value value) {
  std::uint64_t slot = 0;
  std::memcpy(&slot, static_cast<const void*>(&value), sizeof value);
  return slot;
}

// Where a launch goes: a GPU's stream, or the CPU's threads, which are TBB's unless given.
struct LaunchQueue {
  using Body = void(void* work, std::int64_t first, std::int64_t end);
  void* stream = nullptr;
  void (*parallel_for)(void* pool, std::int64_t count, Body* body, void* work) = nullptr;
  void* pool = nullptr;
};

// This device and driver can never run that binary or launch, as opposed to failing at it now.
class UnfitError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

// A loaded binary. Its context must be current for every call, and when it is destroyed.
class Code {
 public:
  virtual ~Code() = default;

  // Does all that can fail by the launch's fault, and gives its kernel. One thread at a time.
  virtual void* admit(const Dispatch& launch) = 0;

  // Starts an admitted launch, whose own arguments it ignores. It allocates nothing, and any
  // number of threads may call it.
  virtual void start(const Dispatch& launch, void* kernel, const RawArguments& arguments,
                     const LaunchQueue& queue) const = 0;

  virtual Resources resources(const std::string& /*kernel*/) { return {}; }

  // Leaves the unloading to the end of its context, which may have come already.
  virtual void abandon() {}
};

// One API, on the terms of the program that calls us. Any number of threads may use it.
class Platform {
 public:
  struct SavedContext {
    std::uint64_t context = 0;  // No other context of this API ever has the same number.
    bool switched = false;
    int previous = 0;
  };

  // Makes a device current on this thread, and afterwards restores whichever was. For CUDA, that is
  // the thread's own context if it is of this device, and else the device's primary one.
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

  // The CPU's arch is the highest level that it can run.
  virtual DeviceInfo info(int ordinal) const = 0;

  // Within a Scope of that device. The code must not outlive the platform.
  virtual std::unique_ptr<Code> load(int ordinal, const Binary& binary) const = 0;

 private:
  virtual SavedContext enter(int /*ordinal*/) { return {}; }
  virtual void leave(const SavedContext& /*stay*/) noexcept {}
};

// Throws an InputError that says what to do if there is no driver or device, and for OpenCL.
std::unique_ptr<Platform> open_platform(Api api);

}  // namespace warpfold
