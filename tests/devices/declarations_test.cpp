// Holds our declarations of the drivers against the vendors' headers, where those are installed.
#include <gmock/gmock.h>

#include <type_traits>

#include "devices/cuda/driver.hpp"
#include "devices/hip/driver.hpp"
#include "devices/opencl/driver.hpp"

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif

#if __has_include(<hip/hip_runtime_api.h>)
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#endif

#if __has_include(<CL/cl_ext.h>)
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_ext.h>
#endif

namespace warpfold {
namespace {

// Whether a value of one type may be passed for the other. Opaque handles and `void*` match any
// pointer; other pointers must lead to alike things.
template <typename Ours, typename Theirs>
constexpr bool alike();

template <typename Result, typename... Args, typename TheirResult, typename... TheirArgs>
constexpr bool alike_functions(Result (*)(Args...), TheirResult (*)(TheirArgs...)) {
  return alike<Result, TheirResult>() && (alike<Args, TheirArgs>() && ...);
}

template <typename Ours, typename Theirs>
constexpr bool alike() {
  using OurTarget = std::remove_pointer_t<Ours>;
  using TheirTarget = std::remove_pointer_t<Theirs>;
  if constexpr (std::is_pointer_v<Ours> != std::is_pointer_v<Theirs>) {
    return false;
  } else if constexpr (std::is_function_v<OurTarget>) {
    return alike_functions(Ours{}, Theirs{});
  } else if constexpr (!requires { sizeof(OurTarget) + sizeof(TheirTarget); }) {
    return true;
  } else if constexpr (std::is_pointer_v<Ours>) {
    return alike<OurTarget, TheirTarget>();
  } else {
    return sizeof(Ours) == sizeof(Theirs) &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
  }
}

static_assert(!alike<int (*)(int*), int (*)(long*)>() && !alike<float, int>() &&
              !alike<void*, long>());

// Headers rename functions by macro, as cuMemAlloc to cuMemAlloc_v2.
#define QUOTED(name) #name
#define SAME_CALL(ours, theirs)                                                 \
  static_assert(alike<decltype(Driver::ours)::Function*, decltype(&theirs)>()); \
  EXPECT_EQ(decltype(Driver::ours)::kSymbol, QUOTED(theirs));                   \
  checked_bytes += sizeof(Driver::ours)
#define SAME_VALUE(ours, theirs) static_assert(static_cast<long>(ours) == static_cast<long>(theirs))
#define SAME_FIELD(Ours, ours, Theirs, theirs) \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && sizeof(Ours) == sizeof(Theirs))

TEST(Declarations, Cuda) {
#if CUDA_VERSION >= 12000
  using namespace cuda;
  std::size_t checked_bytes = sizeof(DriverLibrary);
  SAME_CALL(init, cuInit);
  SAME_CALL(version, cuDriverGetVersion);
  SAME_CALL(error_name, cuGetErrorName);
  SAME_CALL(error_string, cuGetErrorString);
  SAME_CALL(device_count, cuDeviceGetCount);
  SAME_CALL(device_get, cuDeviceGet);
  SAME_CALL(device_name, cuDeviceGetName);
  SAME_CALL(device_attribute, cuDeviceGetAttribute);
  SAME_CALL(device_memory, cuDeviceTotalMem);
  SAME_CALL(context_retain, cuDevicePrimaryCtxRetain);
  SAME_CALL(context_release, cuDevicePrimaryCtxRelease);
  SAME_CALL(context_current, cuCtxGetCurrent);
  SAME_CALL(context_device, cuCtxGetDevice);
  SAME_CALL(context_id, cuCtxGetId);
  SAME_CALL(context_push, cuCtxPushCurrent);
  SAME_CALL(context_pop, cuCtxPopCurrent);
  SAME_CALL(allocate, cuMemAlloc);
  SAME_CALL(free, cuMemFree);
  SAME_CALL(host_allocate, cuMemHostAlloc);
  SAME_CALL(host_free, cuMemFreeHost);
  SAME_CALL(copy_to_device, cuMemcpyHtoDAsync);
  SAME_CALL(copy_to_host, cuMemcpyDtoHAsync);
  SAME_CALL(copy_on_device, cuMemcpyDtoDAsync);
  SAME_CALL(fill, cuMemsetD8Async);
  SAME_CALL(module_load, cuModuleLoadDataEx);
  SAME_CALL(module_unload, cuModuleUnload);
  SAME_CALL(module_function, cuModuleGetFunction);
  SAME_CALL(module_global, cuModuleGetGlobal);
  SAME_CALL(function_attribute, cuFuncGetAttribute);
  SAME_CALL(set_function_attribute, cuFuncSetAttribute);
  SAME_CALL(active_clusters, cuOccupancyMaxActiveClusters);
  SAME_CALL(launch, cuLaunchKernelEx);
  SAME_CALL(launch_on_host, cuLaunchHostFunc);
  SAME_CALL(stream_create, cuStreamCreate);
  SAME_CALL(stream_destroy, cuStreamDestroy);
  SAME_CALL(stream_synchronize, cuStreamSynchronize);
  SAME_CALL(event_create, cuEventCreate);
  SAME_CALL(event_destroy, cuEventDestroy);
  SAME_CALL(event_record, cuEventRecord);
  SAME_CALL(capture_begin, cuStreamBeginCapture);
  SAME_CALL(capture_end, cuStreamEndCapture);
  SAME_CALL(graph_destroy, cuGraphDestroy);
  SAME_CALL(graph_instantiate, cuGraphInstantiateWithFlags);
  SAME_CALL(graph_upload, cuGraphUpload);
  SAME_CALL(graph_launch, cuGraphLaunch);
  SAME_CALL(graph_exec_destroy, cuGraphExecDestroy);
  // Later headers rename this one, and keep its parameters.
  static_assert(alike<decltype(Driver::event_elapsed)::Function*, decltype(&cuEventElapsedTime)>());
  EXPECT_EQ(checked_bytes + sizeof(Driver::event_elapsed), sizeof(Driver))
      << "a call is not listed";

  SAME_VALUE(kStubLibrary, CUDA_ERROR_STUB_LIBRARY);
  SAME_VALUE(kNoDevice, CUDA_ERROR_NO_DEVICE);
  SAME_VALUE(kUnsupportedPtxVersion, CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  SAME_VALUE(kNotFound, CUDA_ERROR_NOT_FOUND);
  SAME_VALUE(kDriverMismatch, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
  SAME_VALUE(kInvalidClusterSize, CUDA_ERROR_INVALID_CLUSTER_SIZE);
  SAME_VALUE(kStreamNonBlocking, CU_STREAM_NON_BLOCKING);
  SAME_VALUE(DeviceAttribute::max_threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  SAME_VALUE(DeviceAttribute::max_blocks, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X);
  SAME_VALUE(DeviceAttribute::warp, CU_DEVICE_ATTRIBUTE_WARP_SIZE);
  SAME_VALUE(DeviceAttribute::units, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  SAME_VALUE(DeviceAttribute::l2_bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  SAME_VALUE(DeviceAttribute::threads_per_unit, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  SAME_VALUE(DeviceAttribute::major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  SAME_VALUE(DeviceAttribute::minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  SAME_VALUE(DeviceAttribute::shared_per_unit,
             CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  SAME_VALUE(DeviceAttribute::registers_per_unit,
             CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR);
  SAME_VALUE(DeviceAttribute::shared_with_opt_in,
             CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  SAME_VALUE(DeviceAttribute::clusters, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH);
  SAME_VALUE(FunctionAttribute::max_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  SAME_VALUE(FunctionAttribute::static_shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  SAME_VALUE(FunctionAttribute::local_bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
  SAME_VALUE(FunctionAttribute::registers, CU_FUNC_ATTRIBUTE_NUM_REGS);
  SAME_VALUE(FunctionAttribute::max_dynamic_shared_bytes,
             CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  SAME_VALUE(FunctionAttribute::required_cluster_width, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH);
  SAME_VALUE(FunctionAttribute::non_portable_cluster,
             CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED);
  SAME_VALUE(JitOption::error_log, CU_JIT_ERROR_LOG_BUFFER);
  SAME_VALUE(JitOption::error_log_size, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  SAME_VALUE(CaptureMode::thread_local_mode, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  SAME_VALUE(LaunchAttributeId::cluster_dimension, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
  SAME_FIELD(LaunchAttribute, value, CUlaunchAttribute, value.clusterDim.x);
  SAME_FIELD(LaunchConfig, block, CUlaunchConfig, blockDimX);
  SAME_FIELD(LaunchConfig, shared_bytes, CUlaunchConfig, sharedMemBytes);
  SAME_FIELD(LaunchConfig, stream, CUlaunchConfig, hStream);
  SAME_FIELD(LaunchConfig, attributes, CUlaunchConfig, attrs);
  SAME_FIELD(LaunchConfig, attribute_count, CUlaunchConfig, numAttrs);
  EXPECT_THAT(kStickyErrors,
              testing::IsSupersetOf<int>(
                  {CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_LAUNCH_TIMEOUT, CUDA_ERROR_ASSERT,
                   CUDA_ERROR_HARDWARE_STACK_ERROR, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                   CUDA_ERROR_MISALIGNED_ADDRESS, CUDA_ERROR_INVALID_ADDRESS_SPACE,
                   CUDA_ERROR_INVALID_PC, CUDA_ERROR_LAUNCH_FAILED, CUDA_ERROR_ECC_UNCORRECTABLE}));
  EXPECT_THAT(kImageErrors,
              testing::ElementsAre(CUDA_ERROR_INVALID_IMAGE, CUDA_ERROR_NO_BINARY_FOR_GPU,
                                   CUDA_ERROR_INVALID_PTX, CUDA_ERROR_JIT_COMPILER_NOT_FOUND,
                                   CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
                                   CUDA_ERROR_JIT_COMPILATION_DISABLED, CUDA_ERROR_INVALID_SOURCE));
#else
  GTEST_SKIP() << "no cuda.h of CUDA 12 or later";
#endif
}

TEST(Declarations, Hip) {
#ifdef HIP_VERSION_MAJOR
  using namespace hip;
  std::size_t checked_bytes = sizeof(DriverLibrary) + sizeof(Driver::error_name);
  static_assert(alike<decltype(Driver::error_name), decltype(&hipGetErrorName)>());
  SAME_CALL(init, hipInit);
  SAME_CALL(version, hipRuntimeGetVersion);
  SAME_CALL(device_count, hipGetDeviceCount);
  SAME_CALL(get_device, hipGetDevice);
  SAME_CALL(set_device, hipSetDevice);
  SAME_CALL(device_attribute, hipDeviceGetAttribute);
  SAME_CALL(device_memory, hipDeviceTotalMem);
  SAME_CALL(allocate, hipMalloc);
  SAME_CALL(free, hipFree);
  SAME_CALL(host_allocate, hipHostMalloc);
  SAME_CALL(host_free, hipHostFree);
  SAME_CALL(copy_to_device, hipMemcpyHtoDAsync);
  SAME_CALL(copy_to_host, hipMemcpyDtoHAsync);
  SAME_CALL(copy_on_device, hipMemcpyDtoDAsync);
  SAME_CALL(fill, hipMemsetD8Async);
  SAME_CALL(module_load, hipModuleLoadData);
  SAME_CALL(module_unload, hipModuleUnload);
  SAME_CALL(module_function, hipModuleGetFunction);
  SAME_CALL(module_global, hipModuleGetGlobal);
  SAME_CALL(function_attribute, hipFuncGetAttribute);
  SAME_CALL(launch, hipModuleLaunchKernel);
  SAME_CALL(launch_on_host, hipStreamAddCallback);
  SAME_CALL(stream_create, hipStreamCreateWithFlags);
  SAME_CALL(stream_destroy, hipStreamDestroy);
  SAME_CALL(stream_synchronize, hipStreamSynchronize);
  SAME_CALL(event_create, hipEventCreateWithFlags);
  SAME_CALL(event_destroy, hipEventDestroy);
  SAME_CALL(event_record, hipEventRecord);
  SAME_CALL(event_elapsed, hipEventElapsedTime);
  SAME_CALL(capture_begin, hipStreamBeginCapture);
  SAME_CALL(capture_end, hipStreamEndCapture);
  SAME_CALL(graph_destroy, hipGraphDestroy);
  SAME_CALL(graph_instantiate, hipGraphInstantiateWithFlags);
  SAME_CALL(graph_launch, hipGraphLaunch);
  SAME_CALL(graph_exec_destroy, hipGraphExecDestroy);
  EXPECT_EQ(checked_bytes, sizeof(Driver)) << "a call is not listed";

  SAME_VALUE(kInvalidValue, hipErrorInvalidValue);
  SAME_VALUE(kNotFound, hipErrorNotFound);
  SAME_VALUE(kStreamNonBlocking, hipStreamNonBlocking);
  SAME_VALUE(CaptureMode::thread_local_mode, hipStreamCaptureModeThreadLocal);
  SAME_VALUE(DeviceAttribute::max_threads, hipDeviceAttributeMaxThreadsPerBlock);
  SAME_VALUE(DeviceAttribute::threads_per_unit, hipDeviceAttributeMaxThreadsPerMultiProcessor);
  SAME_VALUE(DeviceAttribute::units, hipDeviceAttributeMultiprocessorCount);
  SAME_VALUE(DeviceAttribute::registers_per_unit, hipDeviceAttributeMaxRegistersPerMultiprocessor);
  SAME_VALUE(DeviceAttribute::shared_per_block, hipDeviceAttributeMaxSharedMemoryPerBlock);
  SAME_VALUE(DeviceAttribute::warp, hipDeviceAttributeWarpSize);
  SAME_VALUE(DeviceAttribute::shared_per_unit, hipDeviceAttributeMaxSharedMemoryPerMultiprocessor);
  SAME_VALUE(FunctionAttribute::max_threads, HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  SAME_VALUE(FunctionAttribute::static_shared_bytes, HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  EXPECT_EQ(reinterpret_cast<void*>(Extra::buffer), HIP_LAUNCH_PARAM_BUFFER_POINTER);
  EXPECT_EQ(reinterpret_cast<void*>(Extra::size), HIP_LAUNCH_PARAM_BUFFER_SIZE);
  EXPECT_EQ(reinterpret_cast<void*>(Extra::end), HIP_LAUNCH_PARAM_END);
  EXPECT_THAT(kStickyErrors,
              testing::ElementsAre(hipErrorECCNotCorrectable, hipErrorIllegalAddress,
                                   hipErrorLaunchTimeOut, hipErrorAssert, hipErrorLaunchFailure));
  EXPECT_THAT(kImageErrors,
              testing::ElementsAre(hipErrorInvalidImage, hipErrorNoBinaryForGpu,
                                   hipErrorInvalidKernelFile, hipErrorSharedObjectInitFailed));

  constexpr PropertiesLayout kLayout = HIP_VERSION_MAJOR >= 6 ? kProperties6 : kProperties5;
  SAME_VALUE(kLayout.size, sizeof(hipDeviceProp_t));
  SAME_VALUE(kLayout.arch_offset, offsetof(hipDeviceProp_t, gcnArchName));
  SAME_VALUE(0, offsetof(hipDeviceProp_t, name));
#else
  GTEST_SKIP() << "no hip_runtime_api.h";
#endif
}

TEST(Declarations, Opencl) {
#ifdef CL_VERSION_1_2
  using namespace opencl;
  std::size_t checked_bytes = sizeof(DriverLibrary);
  SAME_CALL(platforms, clGetPlatformIDs);
  SAME_CALL(devices, clGetDeviceIDs);
  SAME_CALL(device_info, clGetDeviceInfo);
  SAME_CALL(create_context, clCreateContext);
  SAME_CALL(release_context, clReleaseContext);
  SAME_CALL(create_queue, clCreateCommandQueue);
  SAME_CALL(release_queue, clReleaseCommandQueue);
  SAME_CALL(finish, clFinish);
  SAME_CALL(create_buffer, clCreateBuffer);
  SAME_CALL(release_buffer, clReleaseMemObject);
  SAME_CALL(write, clEnqueueWriteBuffer);
  SAME_CALL(read, clEnqueueReadBuffer);
  SAME_CALL(fill, clEnqueueFillBuffer);
  SAME_CALL(copy, clEnqueueCopyBuffer);
  SAME_CALL(create_program, clCreateProgramWithSource);
  SAME_CALL(build, clBuildProgram);
  SAME_CALL(build_info, clGetProgramBuildInfo);
  SAME_CALL(release_program, clReleaseProgram);
  SAME_CALL(create_kernel, clCreateKernel);
  SAME_CALL(kernel_info, clGetKernelInfo);
  SAME_CALL(group_info, clGetKernelWorkGroupInfo);
  SAME_CALL(set_argument, clSetKernelArg);
  SAME_CALL(launch, clEnqueueNDRangeKernel);
  SAME_CALL(release_kernel, clReleaseKernel);
  SAME_CALL(create_user_event, clCreateUserEvent);
  SAME_CALL(set_user_event, clSetUserEventStatus);
  SAME_CALL(barrier, clEnqueueBarrierWithWaitList);
  static_assert(
      alike<decltype(Driver::extension), decltype(&clGetExtensionFunctionAddressForPlatform)>());
  checked_bytes += sizeof(Driver::extension);
  SAME_CALL(wait, clWaitForEvents);
  SAME_CALL(profile, clGetEventProfilingInfo);
  SAME_CALL(release_event, clReleaseEvent);
  SAME_CALL(context_info, clGetContextInfo);
  SAME_CALL(retain_context, clRetainContext);
  SAME_CALL(queue_info, clGetCommandQueueInfo);
  SAME_CALL(create_sub_buffer, clCreateSubBuffer);
  SAME_CALL(memory_info, clGetMemObjectInfo);
  EXPECT_EQ(checked_bytes, sizeof(Driver)) << "a call is not listed";

  SAME_VALUE(kInvalidKernelName, CL_INVALID_KERNEL_NAME);
  SAME_VALUE(kGpuType, CL_DEVICE_TYPE_GPU);
  SAME_VALUE(kAllTypes, CL_DEVICE_TYPE_ALL);
  SAME_VALUE(kProfiling, CL_QUEUE_PROFILING_ENABLE);
  SAME_VALUE(kReadWrite, CL_MEM_READ_WRITE);
  SAME_VALUE(kCorrectlyRoundedDivideSqrt, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT);
  SAME_VALUE(kBlocking, CL_BLOCKING);
  SAME_VALUE(kContextPlatform, CL_CONTEXT_PLATFORM);
  SAME_VALUE(BuildQuery::log, CL_PROGRAM_BUILD_LOG);
  SAME_VALUE(KernelQuery::parameters, CL_KERNEL_NUM_ARGS);
  SAME_VALUE(GroupQuery::max_threads, CL_KERNEL_WORK_GROUP_SIZE);
  SAME_VALUE(GroupQuery::local_bytes, CL_KERNEL_LOCAL_MEM_SIZE);
  SAME_VALUE(MemoryQuery::context, CL_MEM_CONTEXT);
  SAME_VALUE(ContextQuery::devices, CL_CONTEXT_DEVICES);
  SAME_VALUE(QueueQuery::properties, CL_QUEUE_PROPERTIES);
  SAME_VALUE(SubBufferKind::region, CL_BUFFER_CREATE_TYPE_REGION);
  SAME_VALUE(kOutOfOrder, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  SAME_VALUE(ProfileQuery::start, CL_PROFILING_COMMAND_START);
  SAME_VALUE(ProfileQuery::end, CL_PROFILING_COMMAND_END);
  SAME_VALUE(DeviceQuery::driver_version, CL_DRIVER_VERSION);
  SAME_VALUE(DeviceQuery::type, CL_DEVICE_TYPE);
  SAME_VALUE(DeviceQuery::units, CL_DEVICE_MAX_COMPUTE_UNITS);
  SAME_VALUE(DeviceQuery::max_threads, CL_DEVICE_MAX_WORK_GROUP_SIZE);
  SAME_VALUE(DeviceQuery::max_threads_by_dimension, CL_DEVICE_MAX_WORK_ITEM_SIZES);
  SAME_VALUE(DeviceQuery::address_bits, CL_DEVICE_ADDRESS_BITS);
  SAME_VALUE(DeviceQuery::max_allocation, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  SAME_VALUE(DeviceQuery::f32_config, CL_DEVICE_SINGLE_FP_CONFIG);
  SAME_VALUE(DeviceQuery::cache_bytes, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE);
  SAME_VALUE(DeviceQuery::memory_bytes, CL_DEVICE_GLOBAL_MEM_SIZE);
  SAME_VALUE(DeviceQuery::local_bytes, CL_DEVICE_LOCAL_MEM_SIZE);
  SAME_VALUE(DeviceQuery::name, CL_DEVICE_NAME);
  SAME_VALUE(DeviceQuery::version, CL_DEVICE_VERSION);
  SAME_VALUE(DeviceQuery::extensions, CL_DEVICE_EXTENSIONS);
  SAME_VALUE(DeviceQuery::platform, CL_DEVICE_PLATFORM);
  SAME_VALUE(kComplete, CL_COMPLETE);
  SAME_VALUE(SubGroupQuery::size, CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE_KHR);
  static_assert(alike<SubGroupInfo*, clGetKernelSubGroupInfoKHR_fn>());
  SAME_VALUE(DeviceQuery::intel_sub_group_sizes, CL_DEVICE_SUB_GROUP_SIZES_INTEL);
#else
  GTEST_SKIP() << "no CL/cl.h";
#endif
}

}  // namespace
}  // namespace warpfold
