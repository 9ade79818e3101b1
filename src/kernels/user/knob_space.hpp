#pragma once

#include "formats/kernels/definition.hpp"
#include "space/space.hpp"

// The search space of a user's kernel.
namespace warpfold {

// A config has, for each knob, a position in its list here. Numbers are in rising order.
std::vector<std::vector<Value>> ordered_values(const KernelDefinition& kernel);

// It depends on no device, so that a file has the same default everywhere. `sizes` has each
// index's.
Space make_knob_space(const KernelDefinition& kernel, const Extents& sizes, std::string subject);

// The values of an expression's variables under one config.
std::vector<Value> variables_of(const KernelDefinition& kernel, const Extents& sizes,
                                const KnobValues& config);

}  // namespace warpfold
