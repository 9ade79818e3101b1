#pragma once

#include <memory>
#include <string_view>

#include "backends/llvm/dialect.hpp"
#include "base/outcome.hpp"
#include "target/target.hpp"

// The rocm back end, which generates code objects for AMD's GPUs through LLVM, and needs no ROCm to
// compile.
namespace warpfold::codegen {

// Throws InputError for an architecture that LLVM does not know.
std::unique_ptr<Dialect> rocm_dialect(const Target& target);

// The MessagePack metadata that describes the kernels, from a code object that this back end made.
std::string_view amdgpu_metadata(std::string_view code_object);
Resources amdgpu_resources(std::string_view code_object);

}  // namespace warpfold::codegen
