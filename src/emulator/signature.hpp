#pragma once

#include "emulator/program.hpp"

namespace llvm {
class Function;
}  // namespace llvm

namespace warpfold::emulator {

Signature read_signature(const llvm::Function& kernel);

}  // namespace warpfold::emulator
