#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// A target is a back end, an architecture, and a device's limits and features. It is all that the
// schedule space, lowering and the back ends know about the hardware.
namespace warpfold {

enum class Backend { cpu, nvptx, cuda, rocm, opencl };

std::string_view name(Backend backend);

// The cluster size that every GPU with clusters supports.
inline constexpr int kPortableCluster = 8;

struct Target {
  Backend backend = Backend::cpu;
  std::string arch;   // "sm_90", "gfx942", "adreno", "avx2"; empty for plain OpenCL.
  std::string model;  // "H100"
  int units = 1;      // Multiprocessors, or CPU threads.
  int warp = 1;       // Threads that run in lockstep: a power of two, and 1 on the CPU.
  bool shuffles = false;
  int max_threads = 1;
  int threads_per_unit = 1;
  int registers_per_unit = 0;  // 32-bit registers, here and in the next field.
  int max_registers = 0;       // Per thread. On the CPU, the whole vector register file.
  int vector_bytes = 16;       // The widest load; on the CPU, one vector register.
  int max_cluster = 1;
  std::int64_t max_blocks = 0;
  std::int64_t max_grid_threads = 0;  // Blocks times threads, in one launch.
  std::int64_t max_shared_bytes = 0;  // Per block, with any opt-in. On the CPU it is stack space.
  std::int64_t static_shared_bytes = 0;  // More than this must be dynamic shared memory.
  std::int64_t shared_per_unit = 0;
  std::int64_t cache_bytes = 0;  // The size of the last-level cache.
  bool has_f64 = true;
  bool has_exp2 = false;    // An f32 exp2 instruction, accurate to 2 ulps.
  bool has_lookup = false;  // Instructions for ir::Op::lookup and scale, on whole vector registers.
  bool rounds_bf16 = false;  // An instruction that rounds f32 to bf16, denormals too.
  bool cache_hints = false;
  // The default schedule gives each output one thread, in work-groups that divide the work.
  bool serial_default = false;

  bool is_gpu() const { return backend != Backend::cpu; }

  // In the form that --target takes: "nvptx:sm_90".
  std::string spelling() const;
};

// Looks up a built-in target by the values of --target and --device; either may be empty. "cpu"
// means this machine's CPU. For an unknown name, throws an InputError that lists the choices.
Target find_target(std::string_view target, std::string_view model = {});

// The built-in target closest to a real device: its model's, else its architecture's, else the back
// end's most conservative one. The caller then overrides it with what the device reports.
Target nearest_target(Backend backend, std::string_view arch, std::string_view model);

std::vector<Target> builtin_targets();

}  // namespace warpfold
