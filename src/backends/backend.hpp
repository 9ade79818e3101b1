#pragma once

#include <string>
#include <vector>

#include "base/error.hpp"
#include "devices/binary.hpp"
#include "ir/ir.hpp"
#include "target/target.hpp"

namespace warpfold {

// These may be called from several threads at once.

// What the target's device loads.
Binary compile(const ir::Program& program, const Target& target);

// For any device of the target's architecture, whatever its driver. The best binary comes first.
std::vector<Binary> compile_portably(const ir::Program& program, const Target& target);

// What the emulator loads. Throws InputError unless the back end is nvptx or rocm.
Binary compile_for_emulator(const ir::Program& program, const Target& target);

// Throws an InputError, naming the forms that it has, if the back end lacks this one.
std::string emit(const ir::Program& program, const Target& target, Form form);

}  // namespace warpfold
