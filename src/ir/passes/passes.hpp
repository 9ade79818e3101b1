#pragma once

#include "ir/ir.hpp"
#include "target/target.hpp"

// The passes that bring kernel IR from the form that lowering builds to the one that back ends
// accept.
namespace warpfold::ir {

// Runs all the passes, and verifies the kernel after each.
Kernel run_passes(Kernel kernel, const Plan& plan, const Target& target);

// The passes, in the order they run. Each is in a file of its name.

// Expands exp, log and tanh into plain arithmetic, since kernels have no maths library to call.
Kernel expand_math(Kernel kernel, const Target& target);

// Expands conversions of bf16 and the 8-bit types, where the target has no instruction.
Kernel expand_casts(Kernel kernel, const Target& target);

// On a GPU, arithmetic on a vector becomes arithmetic on each lane.
Kernel scalarize(Kernel kernel, const Target& target);

// On a GPU, splits each access into aligned, unmasked pieces that are no wider than one load.
Kernel split_accesses(Kernel kernel, const Target& target);

Kernel remove_dead_code(Kernel kernel, const Target& target);

}  // namespace warpfold::ir
