#pragma once

#include <memory>

#include "backends/llvm/dialect.hpp"
#include "target/target.hpp"

// The nvptx back end, which generates PTX for NVIDIA's GPUs through LLVM, and needs no CUDA
// toolkit.
namespace warpfold::codegen {

std::unique_ptr<Dialect> nvptx_dialect(const ir::Program& program, const Target& target);

}  // namespace warpfold::codegen
