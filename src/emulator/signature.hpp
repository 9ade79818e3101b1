#pragma once

#include "emulator/program.hpp"

namespace llvm {
class Function;
}  // namespace llvm

// Reads a kernel's parameters and launch bounds from its LLVM IR.
namespace warpfold::emulator {

Signature read_signature(const llvm::Function& kernel);

}  // namespace warpfold::emulator
