#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

// Reads from a binary what a driver needs to check a launch.
namespace fake_gpu {

struct Kernel {
  std::string name;
  std::vector<std::size_t> parameter_sizes;  // CUDA.
  std::size_t argument_bytes = 0;            // HIP.
  int static_shared_bytes = 0;
  int max_threads = 1024;
  int required_threads = 0;
  int cluster = 0;

  // Set through the API.
  int opted_shared_bytes = -1;
  bool non_portable_cluster = false;
};

using Kernels = std::map<std::string, Kernel>;

inline constexpr int kCudaMachine = 190;
inline constexpr int kAmdMachine = 224;

// Empty unless `image` is an ELF file for that machine. Drivers are not told an image's size.
std::string_view elf_file(const void* image, int machine);

Kernels read_ptx(const std::string& text);
Kernels read_cubin(std::string_view file);
Kernels read_code_object(std::string_view file);

}  // namespace fake_gpu
