#pragma once

#include "emulator/program.hpp"

namespace llvm {
class Function;
}  // namespace llvm

namespace warpfold::emulator {

// Moves the body of a device kernel into a new host function with the type of HostKernel::entry.
// Its arrays become Addresses, and its accesses and device intrinsics become calls of hooks. Fills
// in the arrays and sites of `kernel`, whose signature is already read.
llvm::Function& rewrite(llvm::Function& device, HostKernel& kernel);

}  // namespace warpfold::emulator
