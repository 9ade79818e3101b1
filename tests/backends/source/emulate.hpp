#pragma once

#include <fmt/core.h>

#include <cstdlib>
#include <stdexcept>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "devices/binary.hpp"

// Turns generated source into what the emulator loads, through clang. The shims stand in for what
// NVRTC and an OpenCL driver declare by themselves.
namespace warpfold::testing {

inline constexpr std::string_view kCudaShim = R"(
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(n) __attribute__((aligned(n)))
#define __launch_bounds__(n) __attribute__((launch_bounds(n)))
#define __cluster_dims__(x, y, z) __attribute__((section("cluster " #x)))
#define SHIM static __device__ __forceinline__
struct Index { int x; };
struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
#define threadIdx (Index{__nvvm_read_ptx_sreg_tid_x()})
#define blockIdx (Index{__nvvm_read_ptx_sreg_ctaid_x()})
#define __activemask __nvvm_activemask
#define __cluster_barrier_arrive __nvvm_barrier_cluster_arrive
#define __cluster_barrier_arrive_relaxed __nvvm_barrier_cluster_arrive_relaxed
#define __cluster_barrier_wait __nvvm_barrier_cluster_wait
#define __cluster_map_shared_rank __nvvm_mapa
#define memcpy __builtin_memcpy
#define __ldcs(address) (*(address))
#define __stcs(address, value) (*(address) = (value))
#define fabs __builtin_elementwise_abs
#define sqrt __builtin_elementwise_sqrt
#define floor __builtin_elementwise_floor
#define rint __builtin_elementwise_rint
#define fma __builtin_elementwise_fma
#define fmin __builtin_elementwise_minnum
#define fmax __builtin_elementwise_maxnum
template <typename T> SHIM T min(T a, T b) { return a < b ? a : b; }
template <typename T> SHIM T max(T a, T b) { return a > b ? a : b; }
SHIM float __fmul_rn(float a, float b) { return a * b; }
SHIM double __dmul_rn(double a, double b) { return a * b; }
SHIM int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
SHIM float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
SHIM long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
SHIM double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
#define SHUFFLE(name, mode, clamp)                                                   \
  template <typename T> SHIM T name(unsigned members, T value, int lane, int width) { \
    int words[sizeof(T) / 4];                                                        \
    memcpy(words, &value, sizeof value);                                             \
    for (int& word : words)                                                          \
      word = __nvvm_shfl_sync_##mode##_i32(members, word, lane, (32 - width) << 8 | clamp); \
    memcpy(&value, words, sizeof value);                                             \
    return value;                                                                    \
  }
SHUFFLE(__shfl_sync, idx, 31)
SHUFFLE(__shfl_up_sync, up, 0)
SHUFFLE(__shfl_down_sync, down, 31)
SHUFFLE(__shfl_xor_sync, bfly, 31)
)";

// Sub-groups are warps of 32.
inline constexpr std::string_view kOpenclShim = R"(
#define cl_khr_subgroup_shuffle 1
#define get_local_id(dimension) __nvvm_read_ptx_sreg_tid_x()
#define get_group_id(dimension) __nvvm_read_ptx_sreg_ctaid_x()
#define get_sub_group_local_id() (uint)__nvvm_read_ptx_sreg_laneid()
#define barrier(flags) __syncthreads()
#define fabs __builtin_elementwise_abs
#define sqrt __builtin_elementwise_sqrt
#define floor __builtin_elementwise_floor
#define rint __builtin_elementwise_rint
#define fma __builtin_elementwise_fma
#define fmin __builtin_elementwise_minnum
#define fmax __builtin_elementwise_maxnum
#define min __builtin_elementwise_min
#define max __builtin_elementwise_max
#define vload_half(zero, address) __builtin_load_halff(address)
#define vstore_half_rte(x, zero, address) __builtin_store_halff(x, address)
#define sub_group_shuffle(x, lane) ({                                     \
    union { __typeof__((x) + 0) value; int words[2]; } bits = {x};        \
    for (int word = 0; word < sizeof bits.value / 4; ++word)              \
      bits.words[word] = __nvvm_shfl_sync_idx_i32(-1, bits.words[word], lane, 31); \
    bits.value; })
#define sub_group_shuffle_xor(x, mask) sub_group_shuffle(x, get_sub_group_local_id() ^ (mask))
)";

inline Binary through_clang(std::string_view flags, std::string_view shim,
                            std::string_view source) {
  const MemoryFile input(fmt::format("{}#line 1\n{}", shim, source));
  const MemoryFile output;
  const MemoryFile log;
  const std::string command = fmt::format(
      "clang-22 {} -O1 -fno-strict-aliasing -ffp-contract=off -S -emit-llvm - -o - <{} >{} 2>{}",
      flags, input.path(), output.path(), log.path());
  if (std::system(command.c_str()) != 0) throw std::runtime_error(log.read());
  return {BinaryFormat::llvm_ir, output.read()};
}

inline Binary cuda_c_for_emulator(std::string_view source) {
  Binary binary = through_clang(
      "-x cuda -std=c++17 --cuda-device-only --cuda-gpu-arch=sm_90 --cuda-feature=+ptx81 "
      "-nocudainc -nocudalib -Wno-unknown-cuda-version",
      kCudaShim, source);
  // Clang leaves its own cluster_dims out of the IR, so the shim passes the size in a section's
  // name.
  const std::string_view mark = "section \"cluster ";
  for (std::size_t at = 0; (at = binary.bytes.find(mark, at)) != std::string::npos;) {
    binary.bytes.replace(at, mark.size(), R"("nvvm.cluster_dim"=")");
  }
  return binary;
}

// For sub-group shuffles, which PoCL lacks. Each pointer argument must be followed by an i64 0.
inline Binary opencl_c_for_emulator(std::string_view source) {
  return through_clang(
      "-x cl -cl-std=CL1.2 --target=nvptx64-nvidia-cuda -march=sm_90 --cuda-feature=+ptx80 "
      "-nogpulib "
      "-Wno-unknown-cuda-version",
      kOpenclShim, source);
}

}  // namespace warpfold::testing
