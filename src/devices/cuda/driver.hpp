#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "devices/cuda/version.hpp"
#include "devices/driver/call.hpp"

// The part of the CUDA Driver API that we use, declared here so that building needs no toolkit.
// tests/devices/declarations_test.cpp checks every declaration against cuda.h.
namespace warpfold::cuda {

using Address = unsigned long long;
using ContextHandle = struct OpaqueCudaContext*;
using ModuleHandle = struct OpaqueCudaModule*;
using Function = struct OpaqueCudaFunction*;
using StreamHandle = struct OpaqueCudaStream*;
using Event = struct OpaqueCudaEvent*;
using Graph = struct OpaqueCudaGraph*;
using GraphExec = struct OpaqueCudaGraphExec*;

inline constexpr int kStubLibrary = 34;
inline constexpr int kNoDevice = 100;
inline constexpr int kUnsupportedPtxVersion = 222;
inline constexpr int kNotFound = 500;
inline constexpr int kDriverMismatch = 803;
inline constexpr int kInvalidClusterSize = 912;

// The errors which mean that the driver cannot use a binary: it is invalid, is for another GPU, or
// is PTX that does not compile.
inline constexpr std::array kImageErrors = {200, 209, 218, 221, 222, 223, 300};

// The errors after which the process must be restarted: those that the documentation lists, and
// hardware or unknown errors, after which no timing can be trusted.
inline constexpr std::array kStickyErrors = {214, 220, 226, 700, 702, 710, 714, 715,
                                             716, 717, 718, 719, 721, 810, 911, 999};

enum class DeviceAttribute {
  max_threads = 1,
  max_blocks = 5,
  warp = 10,
  units = 16,
  l2_bytes = 38,
  threads_per_unit = 39,
  major = 75,
  minor = 76,
  shared_per_unit = 81,
  registers_per_unit = 82,
  shared_with_opt_in = 97,
  clusters = 120,
};

enum class FunctionAttribute {
  max_threads = 0,
  static_shared_bytes = 1,
  local_bytes = 3,
  registers = 4,
  max_dynamic_shared_bytes = 8,
  required_cluster_width = 11,
  non_portable_cluster = 14,
};

enum class JitOption { error_log = 5, error_log_size = 6 };
enum class CaptureMode { thread_local_mode = 1 };
enum class LaunchAttributeId { cluster_dimension = 4 };

inline constexpr unsigned kStreamNonBlocking = 1;

struct LaunchAttribute {
  LaunchAttributeId id;
  alignas(8) std::array<unsigned, 16> value;
};

struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  StreamHandle stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

// The latest major version of CUDA that the installed driver supports, if there is a driver. It
// refuses the cubins of any later toolkit. This does not initialise the driver.
std::optional<int> installed_major();

// The driver, loaded and initialised. Throws an InputError if that cannot be done.
struct Driver final : DriverLibrary {
  using DeviceAddress = Address;
  static constexpr int kNoSuchKernel = kNotFound;

  Driver();
  DeviceError error(std::string_view what, int code) const override;

  int count_devices() const;  // Throws an InputError if there is none.
  int attribute(DeviceAttribute which, int device) const;
  int attribute(FunctionAttribute which, Function function) const;
  Version supported() const;

  Call<"cuInit", unsigned> init{*this};
  Call<"cuDriverGetVersion", int*> version{*this};
  Call<"cuGetErrorName", int, const char**> error_name{*this};
  Call<"cuGetErrorString", int, const char**> error_string{*this};

  Call<"cuDeviceGetCount", int*> device_count{*this};
  Call<"cuDeviceGet", int*, int> device_get{*this};
  Call<"cuDeviceGetName", char*, int, int> device_name{*this};
  Call<"cuDeviceGetAttribute", int*, DeviceAttribute, int> device_attribute{*this};
  Call<"cuDeviceTotalMem_v2", std::size_t*, int> device_memory{*this};

  Call<"cuDevicePrimaryCtxRetain", ContextHandle*, int> context_retain{*this};
  Call<"cuDevicePrimaryCtxRelease_v2", int> context_release{*this};
  Call<"cuCtxGetCurrent", ContextHandle*> context_current{*this};
  Call<"cuCtxGetDevice", int*> context_device{*this};
  Call<"cuCtxGetId", ContextHandle, unsigned long long*> context_id{*this};
  Call<"cuCtxPushCurrent_v2", ContextHandle> context_push{*this};
  Call<"cuCtxPopCurrent_v2", ContextHandle*> context_pop{*this};

  Call<"cuMemAlloc_v2", Address*, std::size_t> allocate{*this};
  Call<"cuMemFree_v2", Address> free{*this};
  Call<"cuMemHostAlloc", void**, std::size_t, unsigned> host_allocate{*this};
  Call<"cuMemFreeHost", void*> host_free{*this};
  Call<"cuMemcpyHtoDAsync_v2", Address, const void*, std::size_t, StreamHandle> copy_to_device{
      *this};
  Call<"cuMemcpyDtoHAsync_v2", void*, Address, std::size_t, StreamHandle> copy_to_host{*this};
  Call<"cuMemcpyDtoDAsync_v2", Address, Address, std::size_t, StreamHandle> copy_on_device{*this};
  Call<"cuMemsetD8Async", Address, unsigned char, std::size_t, StreamHandle> fill{*this};

  Call<"cuModuleLoadDataEx", ModuleHandle*, const void*, unsigned, JitOption*, void**> module_load{
      *this};
  Call<"cuModuleUnload", ModuleHandle> module_unload{*this};
  Call<"cuModuleGetFunction", Function*, ModuleHandle, const char*> module_function{*this};
  Call<"cuModuleGetGlobal_v2", Address*, std::size_t*, ModuleHandle, const char*> module_global{
      *this};
  Call<"cuFuncGetAttribute", int*, FunctionAttribute, Function> function_attribute{*this};
  Call<"cuFuncSetAttribute", Function, FunctionAttribute, int> set_function_attribute{*this};
  Call<"cuOccupancyMaxActiveClusters", int*, Function, const LaunchConfig*> active_clusters{*this};
  Call<"cuLaunchKernelEx", const LaunchConfig*, Function, void**, void**> launch{*this};
  Call<"cuLaunchHostFunc", StreamHandle, void (*)(void*), void*> launch_on_host{*this};

  Call<"cuStreamCreate", StreamHandle*, unsigned> stream_create{*this};
  Call<"cuStreamDestroy_v2", StreamHandle> stream_destroy{*this};
  Call<"cuStreamSynchronize", StreamHandle> stream_synchronize{*this};
  Call<"cuEventCreate", Event*, unsigned> event_create{*this};
  Call<"cuEventDestroy_v2", Event> event_destroy{*this};
  Call<"cuEventRecord", Event, StreamHandle> event_record{*this};
  // Not _v2, which came only with CUDA 12.8.
  Call<"cuEventElapsedTime", float*, Event, Event> event_elapsed{*this};

  Call<"cuStreamBeginCapture_v2", StreamHandle, CaptureMode> capture_begin{*this};
  Call<"cuStreamEndCapture", StreamHandle, Graph*> capture_end{*this};
  Call<"cuGraphDestroy", Graph> graph_destroy{*this};
  Call<"cuGraphInstantiateWithFlags", GraphExec*, Graph, unsigned long long> graph_instantiate{
      *this};
  Call<"cuGraphUpload", GraphExec, StreamHandle> graph_upload{*this};
  Call<"cuGraphLaunch", GraphExec, StreamHandle> graph_launch{*this};
  Call<"cuGraphExecDestroy", GraphExec> graph_exec_destroy{*this};
};

}  // namespace warpfold::cuda
