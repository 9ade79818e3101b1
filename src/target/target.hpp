#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace warpfold {

enum class Backend { cpu, nvptx, cuda, rocm, opencl };

std::string_view name(Backend backend);

// Every GPU that has clusters can run them of this size.
inline constexpr int kPortableCluster = 8;

// All that the space, lowering and the back ends know of a device.
struct Target {
  Backend backend = Backend::cpu;
  std::string arch;   // "sm_90", "gfx942", "adreno", "avx2"; empty for plain OpenCL.
  std::string model;  // "H100"
  int units = 1;      // Multiprocessors, or CPU threads.
  int warp = 1;       // Threads that run in step: a power of two, and 1 on the CPU.
  bool shuffles = false;
  int max_threads = 1;
  int threads_per_unit = 1;
  int registers_per_unit = 0;  // Of 32 bits, as is the next.
  int max_registers = 0;       // To a thread. On the CPU, the whole vector register file.
  int vector_bytes = 16;       // The widest load; on the CPU, one vector register.
  int max_cluster = 1;
  std::int64_t max_blocks = 0;
  std::int64_t max_grid_threads = 0;     // Blocks times threads, in one launch.
  std::int64_t max_shared_bytes = 0;     // To a block, with any opt-in. On the CPU, of its stack.
  std::int64_t static_shared_bytes = 0;  // More than this must be asked for at launch.
  std::int64_t shared_per_unit = 0;
  std::int64_t cache_bytes = 0;  // The last level.
  bool has_f64 = true;
  bool has_exp2 = false;    // An f32 instruction, good to 2 ulps.
  bool has_lookup = false;  // Instructions for ir::Op::lookup and scale, on whole vector registers.
  bool rounds_bf16 = false;  // An instruction that rounds f32 to bf16, denormals too.
  bool cache_hints = false;
  // The default schedule gives each output one thread, in work-groups that divide the work.
  bool serial_default = false;

  bool is_gpu() const { return backend != Backend::cpu; }

  // As --target spells it: "nvptx:sm_90".
  std::string spelling() const;
};

// `target` is as --target takes it and `model` as --device does; either may be empty. "cpu" is
// this machine's. Throws an InputError that lists the choices.
Target find_target(std::string_view target, std::string_view model = {});

// The description to start from for a live device: its model's, else its architecture's, else the
// back end's most cautious one. The caller overrides it with what the device reports.
Target nearest_target(Backend backend, std::string_view arch, std::string_view model);

std::vector<Target> builtin_targets();

}  // namespace warpfold
