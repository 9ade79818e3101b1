#pragma once

#include <stdexcept>
#include <string>

#include "devices/binary.hpp"
#include "ir/ir.hpp"
#include "target/target.hpp"

namespace warpfold {

// A toolchain turned down one program. A toolchain that is missing is an InputError instead.
class CompileError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// These may be called from several threads at once.

// What the target's device loads.
Binary compile(const ir::Program& program, const Target& target);

// What the emulator loads. Throws InputError unless the back end is nvptx or rocm.
Binary compile_for_emulator(const ir::Program& program, const Target& target);

enum class Form { ir, llvm, source, assembly, binary };

// Throws an InputError, naming the forms that it has, if the back end lacks this one.
std::string emit(const ir::Program& program, const Target& target, Form form);

}  // namespace warpfold
