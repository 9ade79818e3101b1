#pragma once

#include <string>
#include <vector>

#include "base/error.hpp"
#include "devices/binary.hpp"
#include "ir/ir.hpp"
#include "target/target.hpp"

// The entry points of the back ends, which compile kernel IR to a binary or to readable text. They
// are thread-safe.
namespace warpfold {

// A binary for this machine's driver, for tuning and running.
Binary compile(const ir::Program& program, const Target& target);

// Binaries for a bundle, in order of preference. Together they serve any device of the target's
// architecture, whatever its driver.
std::vector<Binary> compile_portably(const ir::Program& program, const Target& target);

// What the emulator loads. Throws InputError unless the back end is nvptx or rocm.
Binary compile_for_emulator(const ir::Program& program, const Target& target);

// The program in the given form, for `warpfold emit`. If the back end lacks that form, throws an
// InputError that lists those it has.
std::string emit(const ir::Program& program, const Target& target, Form form);

}  // namespace warpfold
