#pragma once

#include "backends/llvm/dialect.hpp"

// ir::Op::byte_dot, with x86's pmaddubsw and pmaddwd where they are exact.
namespace warpfold::codegen {

// `widest` is the bytes of the widest register that has those instructions, or 0.
llvm::Value* byte_dot(Builder& b, Operands pairs, unsigned lanes, ir::ByteRanges ranges,
                      unsigned widest);

}  // namespace warpfold::codegen
