#pragma once

#include <string>
#include <vector>

#include "devices/binary.hpp"

// Compiles CUDA or HIP source with Clang, to the IR that the emulator runs. It needs no toolkit.
namespace warpfold {

// The language follows from `arch`: "sm_90" or "gfx942". Throws CompileError, or InputError if
// Clang is missing. clang_prelude.hpp lists the macros that `options` may set.
Binary clang_for_emulator(const std::string& source, const std::string& arch, int warp,
                          const std::vector<std::string>& options = {});

}  // namespace warpfold
