#pragma once

#include <string>
#include <string_view>

#include "base/outcome.hpp"

// Compiled kernels, as the back ends produce them and the devices load them.
namespace warpfold {

enum class BinaryFormat {
  shared_object,  // For the CPU.
  ptx,            // The driver compiles it at load.
  cubin,
  code_object,    // AMDGPU ELF.
  opencl_source,  // The OpenCL driver compiles it at load.
  llvm_ir,        // NVPTX or AMDGPU IR, as text or bitcode, for the emulator.
};

// OpenCL C whose first line starts with this is built with the options on the rest of that line,
// in place of our own.
inline constexpr std::string_view kOpenclOptionsLine = "// Build options:";

// The stages of compilation that `warpfold emit` can show.
enum class Form { ir, llvm, source, assembly, binary };

// All the kernels of one plan.
struct Binary {
  BinaryFormat format = BinaryFormat::shared_object;
  std::string bytes;
  Resources resources;
};

}  // namespace warpfold
