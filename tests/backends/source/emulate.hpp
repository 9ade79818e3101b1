#pragma once

#include <fmt/core.h>

#include <cstdlib>
#include <stdexcept>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "devices/binary.hpp"
#include "toolkits/clang.hpp"

// Turns generated source into what the emulator loads, through clang. The shim stands in for what
// an OpenCL driver declares by itself.
namespace warpfold::testing {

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
  return clang_for_emulator(std::string(source), "sm_90", 32);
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
