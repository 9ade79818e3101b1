#pragma once

#include <memory>

#include "backends/llvm/dialect.hpp"
#include "target/target.hpp"

namespace warpfold::codegen {

std::unique_ptr<Dialect> nvptx_dialect(const ir::Program& program, const Target& target);

}  // namespace warpfold::codegen
