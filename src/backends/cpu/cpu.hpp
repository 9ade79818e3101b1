#pragma once

#include <memory>

#include "backends/llvm/dialect.hpp"
#include "target/target.hpp"

namespace warpfold::codegen {

// Kernels are `void kernel(const uint64_t* slots, int64_t first_block, int64_t end_block)`, with
// each parameter in the low bytes of one slot.
std::unique_ptr<Dialect> cpu_dialect(const Target& target);

}  // namespace warpfold::codegen
