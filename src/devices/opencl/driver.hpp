#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "devices/driver/call.hpp"

// The part of OpenCL 1.2 that we use, declared here so that building needs no headers.
// tests/devices/declarations_test.cpp checks every declaration against CL/cl.h.
namespace warpfold::opencl {

using Platform = struct OpaquePlatform*;
using DeviceId = struct OpaqueDevice*;
using Context = struct OpaqueContext*;
using Queue = struct OpaqueQueue*;
using Memory = struct OpaqueMemory*;
using Program = struct OpaqueProgram*;
using Kernel = struct OpaqueKernel*;
using Event = struct OpaqueEvent*;
using Flags = std::uint64_t;

inline constexpr int kInvalidKernelName = -46;

// The codes by which a later call reports that a kernel has faulted; the last is NVIDIA's own. The
// first may also mean only a lack of resources, but a needless restart costs less than running
// trials on a dead queue.
inline constexpr std::array kStickyErrors = {-5, -14, -36, -9999};

inline constexpr Flags kGpuType = 1 << 2;
inline constexpr Flags kAllTypes = 0xffffffff;
inline constexpr Flags kOutOfOrder = 1 << 0;
inline constexpr Flags kProfiling = 1 << 1;
inline constexpr Flags kReadWrite = 1 << 0;
inline constexpr Flags kCorrectlyRoundedDivideSqrt = 1 << 7;
inline constexpr unsigned kBlocking = 1;
inline constexpr int kComplete = 0;
inline constexpr std::intptr_t kContextPlatform = 0x1084;

enum class DeviceQuery : unsigned {
  type = 0x1000,
  units = 0x1002,
  max_threads = 0x1004,
  max_threads_by_dimension = 0x1005,
  address_bits = 0x100d,
  max_allocation = 0x1010,
  f32_config = 0x101b,
  cache_bytes = 0x101e,
  memory_bytes = 0x101f,
  local_bytes = 0x1023,
  name = 0x102b,
  driver_version = 0x102d,
  version = 0x102f,
  extensions = 0x1030,
  platform = 0x1031,
  intel_sub_group_sizes = 0x4108,
};

enum class MemoryQuery : unsigned { context = 0x1106 };
enum class ContextQuery : unsigned { devices = 0x1081 };
enum class QueueQuery : unsigned { properties = 0x1093 };
enum class SubBufferKind : unsigned { region = 0x1220 };
enum class BuildQuery : unsigned { log = 0x1183 };
enum class KernelQuery : unsigned { parameters = 0x1191 };
enum class GroupQuery : unsigned { max_threads = 0x11b0, local_bytes = 0x11b2 };
enum class SubGroupQuery : unsigned { size = 0x2033 };
enum class ProfileQuery : unsigned { start = 0x1282, end = 0x1283 };

// clGetKernelSubGroupInfoKHR, an extension that is looked up per platform. Its input is the
// work-group size.
using SubGroupInfo = int(Kernel, DeviceId, SubGroupQuery, std::size_t, const void*, std::size_t,
                         void*, std::size_t*);

// As Call, for the functions that return a handle and give their code through a last argument.
template <SymbolName Name, typename Handle, typename... Args>
class Create {
 public:
  using Function = Handle(Args..., int*);
  static constexpr std::string_view kSymbol = Name.text.data();

  explicit Create(const DriverLibrary& library)
      : library_(&library), function_(library.get<Function>(Name.text.data())) {}

  Handle operator()(Args... args) const {
    int code = 0;
    const Handle handle = function_(args..., &code);
    library_->check(kSymbol, code);
    return handle;
  }
  Handle unchecked(Args... args, int* code) const noexcept { return function_(args..., code); }

 private:
  const DriverLibrary* library_;
  Function* function_;
};

// The loader of installed OpenCL drivers. Throws an InputError if it is missing.
struct Driver final : DriverLibrary {
  using Size = std::size_t;

  Driver();
  DeviceError error(std::string_view what, int code) const override;

  void* (*extension)(Platform, const char*) =
      get<void*(Platform, const char*)>("clGetExtensionFunctionAddressForPlatform");

  Call<"clGetPlatformIDs", unsigned, Platform*, unsigned*> platforms{*this};
  Call<"clGetDeviceIDs", Platform, Flags, unsigned, DeviceId*, unsigned*> devices{*this};
  Call<"clGetDeviceInfo", DeviceId, DeviceQuery, Size, void*, Size*> device_info{*this};

  Create<"clCreateContext", Context, const std::intptr_t*, unsigned, const DeviceId*,
         void (*)(const char*, const void*, Size, void*), void*>
      create_context{*this};
  Call<"clGetContextInfo", Context, ContextQuery, Size, void*, Size*> context_info{*this};
  Call<"clRetainContext", Context> retain_context{*this};
  Call<"clReleaseContext", Context> release_context{*this};
  Create<"clCreateCommandQueue", Queue, Context, DeviceId, Flags> create_queue{*this};
  Call<"clGetCommandQueueInfo", Queue, QueueQuery, Size, void*, Size*> queue_info{*this};
  Call<"clReleaseCommandQueue", Queue> release_queue{*this};
  Call<"clFinish", Queue> finish{*this};

  Create<"clCreateBuffer", Memory, Context, Flags, Size, void*> create_buffer{*this};
  Create<"clCreateSubBuffer", Memory, Memory, Flags, SubBufferKind, const void*> create_sub_buffer{
      *this};
  Call<"clGetMemObjectInfo", Memory, MemoryQuery, Size, void*, Size*> memory_info{*this};
  Call<"clReleaseMemObject", Memory> release_buffer{*this};
  Call<"clEnqueueWriteBuffer", Queue, Memory, unsigned, Size, Size, const void*, unsigned,
       const Event*, Event*>
      write{*this};
  Call<"clEnqueueReadBuffer", Queue, Memory, unsigned, Size, Size, void*, unsigned, const Event*,
       Event*>
      read{*this};
  Call<"clEnqueueFillBuffer", Queue, Memory, const void*, Size, Size, Size, unsigned, const Event*,
       Event*>
      fill{*this};
  Call<"clEnqueueCopyBuffer", Queue, Memory, Memory, Size, Size, Size, unsigned, const Event*,
       Event*>
      copy{*this};

  Create<"clCreateProgramWithSource", Program, Context, unsigned, const char**, const Size*>
      create_program{*this};
  Call<"clBuildProgram", Program, unsigned, const DeviceId*, const char*, void (*)(Program, void*),
       void*>
      build{*this};
  Call<"clGetProgramBuildInfo", Program, DeviceId, BuildQuery, Size, void*, Size*> build_info{
      *this};
  Call<"clReleaseProgram", Program> release_program{*this};

  Create<"clCreateKernel", Kernel, Program, const char*> create_kernel{*this};
  Call<"clGetKernelInfo", Kernel, KernelQuery, Size, void*, Size*> kernel_info{*this};
  Call<"clGetKernelWorkGroupInfo", Kernel, DeviceId, GroupQuery, Size, void*, Size*> group_info{
      *this};
  Call<"clSetKernelArg", Kernel, unsigned, Size, const void*> set_argument{*this};
  Call<"clEnqueueNDRangeKernel", Queue, Kernel, unsigned, const Size*, const Size*, const Size*,
       unsigned, const Event*, Event*>
      launch{*this};
  Call<"clReleaseKernel", Kernel> release_kernel{*this};

  Create<"clCreateUserEvent", Event, Context> create_user_event{*this};
  Call<"clSetUserEventStatus", Event, int> set_user_event{*this};
  Call<"clEnqueueBarrierWithWaitList", Queue, unsigned, const Event*, Event*> barrier{*this};
  Call<"clWaitForEvents", unsigned, const Event*> wait{*this};
  Call<"clGetEventProfilingInfo", Event, ProfileQuery, Size, void*, Size*> profile{*this};
  Call<"clReleaseEvent", Event> release_event{*this};
};

}  // namespace warpfold::opencl
