#pragma once

#include <memory>

#include "backends/llvm/dialect.hpp"
#include "target/target.hpp"

// The CPU back end, for x86-64 and AArch64. A block is one thread, and a kernel is a function that
// loops over a range of blocks.
namespace warpfold::codegen {

// Kernels are `void kernel(const uint64_t* slots, int64_t first_block, int64_t end_block)`, with
// each parameter in the low bytes of one slot.
std::unique_ptr<Dialect> cpu_dialect(const Target& target);

}  // namespace warpfold::codegen
