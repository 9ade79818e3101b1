#pragma once

#include <string>

#include "base/outcome.hpp"

namespace warpfold {

enum class BinaryFormat {
  shared_object,  // For the CPU.
  ptx,            // The driver compiles it at load.
  cubin,
  code_object,    // AMDGPU ELF.
  opencl_source,  // The OpenCL driver compiles it at load.
  llvm_ir,        // NVPTX or AMDGPU IR, as text or bitcode, for the emulator.
};

// How far a kernel is compiled, for people to read.
enum class Form { ir, llvm, source, assembly, binary };

// All the kernels of one plan.
struct Binary {
  BinaryFormat format = BinaryFormat::shared_object;
  std::string bytes;
  Resources resources;
};

}  // namespace warpfold
