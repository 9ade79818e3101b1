#pragma once

#include <dlfcn.h>
#include <gmock/gmock.h>

#include <cstring>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/files.hpp"
#include "devices/device.hpp"
#include "devices/fake_gpu/control.hpp"

// What the device tests share. Every device has a kernel
//   scale(out, i32 count, in, f32 factor, i64 high, f64 shift),
// which gives in * factor + (high >> 32) + shift. Its parameters are ordered to need padding.
namespace warpfold::testing {

inline std::string built(const std::string& file) { return WARPFOLD_BUILT "/" + file; }

template <typename Error = DeviceError>
auto fails_with(const std::string& text) {
  return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(text));
}

inline Dispatch scale(Pointer out, Pointer in, std::int32_t count) {
  return {.kernel = "scale",
          .blocks = (count + 3) / 4,
          .threads = 4,
          .arguments = {out, count, in, 2.0F, std::int64_t{10} << 32, 0.5}};
}

inline std::vector<float> read_floats(const Buffer& buffer, std::size_t count) {
  std::vector<float> values(count);
  buffer.read(0, std::as_writable_bytes(std::span(values)));
  return values;
}

inline int execute_scale(const fake_gpu::Launch& launch) {
  struct {
    float* out;
    std::int32_t count;
    const float* in;
    float factor;
    std::int64_t high;
    double shift;
  } given{};
  if (launch.arguments.size() != sizeof given) return 0;
  std::memcpy(&given, launch.arguments.data(), sizeof given);
  for (int i = 0; i < given.count && i < launch.blocks * launch.threads; ++i) {
    given.out[i] = given.in[i] * given.factor + static_cast<float>(given.high >> 32) +
                   static_cast<float>(given.shift);
  }
  return 0;
}

// From here on, this process has the double in place of the vendor's library.
inline fake_gpu::Control& start_double(Api api, int hip_major = 7) {
  const std::string path =
      built(api == Api::cuda ? "fake_cuda/libcuda.so.1"
                             : fmt::format("fake_hip{0}/libamdhip64.so.{0}", hip_major));
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  void* restart = dlsym(library, api == Api::cuda ? "fake_cuda_control" : "fake_hip_control");
  fake_gpu::Control& control = *reinterpret_cast<decltype(&fake_cuda_control)>(restart)(true);
  control.execute = execute_scale;
  return control;
}

inline Binary scale_binary(Api api) {
  switch (api) {
    case Api::cpu: return {BinaryFormat::shared_object, read_file(built("libcpu_kernels2.so"))};
    case Api::hip: return {BinaryFormat::code_object, read_file(built("scale.hsaco"))};
    case Api::cuda:
      return {BinaryFormat::ptx, R"(
      .version 7.8
      .target sm_90
      .address_size 64
      .visible .entry scale(.param .u64 out, .param .u32 count, .param .u64 in, .param .f32 factor,
                            .param .u64 high, .param .f64 shift) { ret; }
      .visible .entry tile() { .shared .align 16 .b8 partials[1024]; ret; }
      .visible .entry four() .reqnctapercluster 4, 1, 1 { ret; })"};
    case Api::opencl:
      return {BinaryFormat::opencl_source, R"(
      #pragma OPENCL EXTENSION cl_khr_fp64 : enable
      kernel void scale(global char* out, long out_offset, int count, global const char* in,
                        long in_offset, float factor, long high, double shift) {
        const size_t i = get_global_id(0);
        if (i >= count) return;
        const float x = ((global const float*)(in + in_offset))[i];
        ((global float*)(out + out_offset))[i] = x * factor + (high >> 32) + (float)shift;
      }
      kernel void reverse(global float* data, long offset, local float* tile) {
        const size_t i = get_local_id(0);
        tile[i] = data[i];
        barrier(CLK_LOCAL_MEM_FENCE);
        data[i] = tile[get_local_size(0) - 1 - i];
      })"};
  }
  return {};
}

}  // namespace warpfold::testing
