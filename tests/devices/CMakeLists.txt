# The drivers' doubles. Each has the real library's soname and a folder to itself, so a process
# takes it for the real one once it is loaded by path, or with that folder in LD_LIBRARY_PATH.
add_library(fake_machine OBJECT fake_gpu/images.cpp fake_gpu/machine.cpp)
add_library(fake_hip_calls OBJECT fake_gpu/hip.cpp)
target_include_directories(fake_machine PUBLIC ${PROJECT_SOURCE_DIR}/tests)
# Preloaded, they reach programs that have no TSan, such as ptxas.
target_compile_options(fake_machine PUBLIC -O1 -fno-sanitize=thread PRIVATE -fvisibility=hidden)
target_link_libraries(fake_hip_calls PRIVATE fake_machine)

function(fake_driver target name version)
  add_library(${target} SHARED ${ARGN})
  target_link_libraries(${target} PRIVATE fake_machine)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${target})
endfunction()
fake_driver(fake_cuda cuda 1 fake_gpu/cuda.cpp)
foreach(version 5 6 7)
  fake_driver(fake_hip${version} amdhip64 ${version} $<TARGET_OBJECTS:fake_hip_calls>)
endforeach()
fake_driver(fake_nvrtc nvrtc 12 fake_gpu/nvrtc.cpp)
fake_driver(fake_opencl OpenCL 1 fake_gpu/opencl.cpp)
fake_driver(fake_hip_unversioned amdhip64 0 $<TARGET_OBJECTS:fake_hip_calls>)
set_property(TARGET fake_hip_unversioned PROPERTY SOVERSION)

foreach(factor 2 3)
  add_library(cpu_kernels${factor} MODULE kernels/cpu.c)
  target_compile_definitions(cpu_kernels${factor} PRIVATE FACTOR=${factor})
endforeach()

find_program(CLANG clang-22 REQUIRED)
add_custom_command(OUTPUT scale.hsaco DEPENDS kernels/amdgpu.cl
  COMMAND ${CLANG} --target=amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib -O2
          ${CMAKE_CURRENT_SOURCE_DIR}/kernels/amdgpu.cl -o scale.hsaco)
add_custom_target(amdgpu_kernels DEPENDS scale.hsaco)

warpfold_test(warpfold_devices ${CMAKE_DL_LIBS})
# Each includes the vendors' headers with its own settings.
set_source_files_properties(declarations_test.cpp identity_test.cpp PROPERTIES
                            SKIP_UNITY_BUILD_INCLUSION ON)
add_dependencies(devices_test fake_cuda fake_hip5 fake_hip6 fake_hip7 fake_hip_unversioned
                 fake_opencl cpu_kernels2 cpu_kernels3 amdgpu_kernels)
target_compile_definitions(devices_test PRIVATE WARPFOLD_BUILT="${CMAKE_CURRENT_BINARY_DIR}")

find_path(CUDA_INCLUDE cuda.h PATHS /usr/local/cuda/include)
find_path(HIP_INCLUDE hip/hip_runtime_api.h PATHS /opt/rocm/include)
foreach(folder IN ITEMS ${CUDA_INCLUDE} ${HIP_INCLUDE})
  if(folder)
    target_include_directories(devices_test SYSTEM PRIVATE ${folder})
  endif()
endforeach()
