#pragma once

#include <string>

#include "backends/llvm/dialect.hpp"

// Runs LLVM's optimiser and code generator, and the lld linker, without exposing their headers.
// Failures are CompileErrors.
namespace warpfold::codegen {

enum class Output { llvm, assembly, object };

std::string generate(const ir::Program& program, Dialect& dialect, Output output);

// Links an object into an ELF shared object with no dependencies.
std::string link(const std::string& object);

bool is_known(const Processor& processor);
bool has_feature(const Processor& processor, const std::string& feature);

}  // namespace warpfold::codegen
