#pragma once

#include "backends/llvm/dialect.hpp"

// Gives each kernel that multiplies bytes a second version with VNNI's dot product. The dynamic
// loader picks one for the processor, so the binary still runs on every processor of its level. The
// two give the same bits.
namespace warpfold::codegen {

void add_vnni_versions(llvm::Module& module, bool has_avx512);

}  // namespace warpfold::codegen
