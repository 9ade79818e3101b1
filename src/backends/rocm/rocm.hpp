#pragma once

#include <memory>
#include <string_view>

#include "backends/llvm/dialect.hpp"
#include "base/outcome.hpp"
#include "target/target.hpp"

namespace warpfold::codegen {

// Throws InputError for an architecture that LLVM does not know.
std::unique_ptr<Dialect> rocm_dialect(const Target& target);

// The MessagePack document in which a code object of ours describes its kernels.
std::string_view amdgpu_metadata(std::string_view code_object);
Resources amdgpu_resources(std::string_view code_object);

}  // namespace warpfold::codegen
