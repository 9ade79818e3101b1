#pragma once

#include "emulator/program.hpp"

namespace llvm {
class Function;
}  // namespace llvm

// The LLVM pass that turns a GPU kernel into an instrumented host function.
namespace warpfold::emulator {

// Moves the kernel's body into a new function with the type of HostKernel::entry. Pointers to its
// arrays become tagged Addresses, and its accesses and GPU intrinsics become calls to hooks. Fills
// in the arrays and sites of `kernel`, whose signature must already be set.
llvm::Function& rewrite(llvm::Function& device, HostKernel& kernel);

}  // namespace warpfold::emulator
