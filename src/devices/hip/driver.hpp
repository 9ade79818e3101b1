#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "devices/driver/call.hpp"

// The part of HIP that we use, declared here so that building needs no ROCm. Except for the device
// properties, it is the same in releases 5, 6 and 7. tests/devices/declarations_test.cpp checks
// every declaration against hip_runtime_api.h.
namespace warpfold::hip {

using Address = std::byte*;
using ModuleHandle = struct OpaqueHipModule*;
using Function = struct OpaqueHipFunction*;
using StreamHandle = struct OpaqueHipStream*;
using Event = struct OpaqueHipEvent*;
using Graph = struct OpaqueHipGraph*;
using GraphExec = struct OpaqueHipGraphExec*;

inline constexpr int kInvalidValue = 1;
inline constexpr int kNotFound = 500;

// The runtime cannot use a code object: it is invalid, for another GPU, or does not link.
inline constexpr std::array kImageErrors = {200, 209, 218, 303};

// Memory errors and kernel faults. Most of these abort the process before it sees an error code.
inline constexpr std::array kStickyErrors = {214, 700, 702, 710, 719};

enum class DeviceAttribute {
  max_threads = 56,
  threads_per_unit = 57,
  units = 63,
  registers_per_unit = 72,
  shared_per_block = 74,
  warp = 87,
  shared_per_unit = 10002,
};

enum class FunctionAttribute { max_threads = 0, static_shared_bytes = 1 };
enum class CaptureMode { thread_local_mode = 1 };

// The tags of hipModuleLaunchKernel's `extra` list.
enum class Extra : std::uintptr_t { buffer = 1, size = 2, end = 3 };

inline constexpr unsigned kStreamNonBlocking = 1;

// Only hipDeviceProp_t gives the architecture. Release 6 changed it, and the function's name too.
struct PropertiesLayout {
  const char* symbol;
  std::size_t size;
  std::size_t arch_offset;
};

inline constexpr PropertiesLayout kProperties5 = {"hipGetDeviceProperties", 792, 396};
inline constexpr PropertiesLayout kProperties6 = {"hipGetDevicePropertiesR0600", 1472, 1160};

struct Names {
  std::string model;
  std::string arch;  // Without features: "gfx942", not "gfx942:sramecc+:xnack-".
};

// The HIP runtime, loaded and initialised. Throws an InputError if that fails or there is no GPU.
struct Driver final : DriverLibrary {
  using DeviceAddress = Address;
  static constexpr int kNoSuchKernel = kNotFound;

  Driver();
  DeviceError error(std::string_view what, int code) const override;

  int count_devices() const;
  Names names(int device) const;
  int attribute(DeviceAttribute which, int device) const;  // 0 if this release does not report it.
  int attribute(FunctionAttribute which, Function function) const;
  int major_version() const;
  std::string version_text() const;

  const char* (*error_name)(int) = get<const char*(int)>("hipGetErrorName");

  Call<"hipInit", unsigned> init{*this};
  Call<"hipRuntimeGetVersion", int*> version{*this};

  Call<"hipGetDeviceCount", int*> device_count{*this};
  Call<"hipGetDevice", int*> get_device{*this};
  Call<"hipSetDevice", int> set_device{*this};
  Call<"hipDeviceGetAttribute", int*, DeviceAttribute, int> device_attribute{*this};
  Call<"hipDeviceTotalMem", std::size_t*, int> device_memory{*this};

  Call<"hipMalloc", Address*, std::size_t> allocate{*this};
  Call<"hipFree", Address> free{*this};
  Call<"hipHostMalloc", void**, std::size_t, unsigned> host_allocate{*this};
  Call<"hipHostFree", void*> host_free{*this};
  Call<"hipMemcpyHtoDAsync", Address, const void*, std::size_t, StreamHandle> copy_to_device{*this};
  Call<"hipMemcpyDtoHAsync", void*, Address, std::size_t, StreamHandle> copy_to_host{*this};
  Call<"hipMemcpyDtoDAsync", Address, Address, std::size_t, StreamHandle> copy_on_device{*this};
  Call<"hipMemsetD8Async", Address, unsigned char, std::size_t, StreamHandle> fill{*this};

  Call<"hipModuleLoadData", ModuleHandle*, const void*> module_load{*this};
  Call<"hipModuleUnload", ModuleHandle> module_unload{*this};
  Call<"hipModuleGetFunction", Function*, ModuleHandle, const char*> module_function{*this};
  Call<"hipModuleGetGlobal", Address*, std::size_t*, ModuleHandle, const char*> module_global{
      *this};
  Call<"hipFuncGetAttribute", int*, FunctionAttribute, Function> function_attribute{*this};
  Call<"hipModuleLaunchKernel", Function, unsigned, unsigned, unsigned, unsigned, unsigned,
       unsigned, unsigned, StreamHandle, void**, void**>
      launch{*this};
  Call<"hipStreamAddCallback", StreamHandle, void (*)(StreamHandle, int, void*), void*, unsigned>
      launch_on_host{*this};

  Call<"hipStreamCreateWithFlags", StreamHandle*, unsigned> stream_create{*this};
  Call<"hipStreamDestroy", StreamHandle> stream_destroy{*this};
  Call<"hipStreamSynchronize", StreamHandle> stream_synchronize{*this};
  Call<"hipEventCreateWithFlags", Event*, unsigned> event_create{*this};
  Call<"hipEventDestroy", Event> event_destroy{*this};
  Call<"hipEventRecord", Event, StreamHandle> event_record{*this};
  Call<"hipEventElapsedTime", float*, Event, Event> event_elapsed{*this};

  // Without hipGraphUpload, which some releases lack and others refuse.
  Call<"hipStreamBeginCapture", StreamHandle, CaptureMode> capture_begin{*this};
  Call<"hipStreamEndCapture", StreamHandle, Graph*> capture_end{*this};
  Call<"hipGraphDestroy", Graph> graph_destroy{*this};
  Call<"hipGraphInstantiateWithFlags", GraphExec*, Graph, unsigned long long> graph_instantiate{
      *this};
  Call<"hipGraphLaunch", GraphExec, StreamHandle> graph_launch{*this};
  Call<"hipGraphExecDestroy", GraphExec> graph_exec_destroy{*this};
};

}  // namespace warpfold::hip
