#pragma once

#include "ir/ir.hpp"
#include "target/target.hpp"

namespace warpfold::ir {

// Takes a kernel as it was built to the form that back ends accept, and verifies it after each
// pass.
Kernel run_passes(Kernel kernel, const Plan& plan, const Target& target);

// The passes, in the order they run. Each is in a file of its name.

// exp, log and tanh from plain arithmetic: there is no maths library to call.
Kernel expand_math(Kernel kernel, const Target& target);

// bf16 conversions as integer arithmetic, where the target has no instruction.
Kernel expand_casts(Kernel kernel, const Target& target);

// On a GPU, arithmetic on a vector becomes arithmetic on each lane.
Kernel scalarize(Kernel kernel, const Target& target);

// On a GPU, each access becomes ones that are whole, aligned, and no wider than a load.
Kernel split_accesses(Kernel kernel, const Target& target);

Kernel remove_dead_code(Kernel kernel, const Target& target);

}  // namespace warpfold::ir
