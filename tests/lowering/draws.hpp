#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/numbers.hpp"
#include "lowering/rig.hpp"

namespace warpfold::testing {

// For each stage, one of its space's configs, or any legal schedule, however wasteful.
Config draw_config(const OperatorSpace& space, Random& random);

// Draws an operator, shape, type, axes, layout and schedule from the seed, and checks the kernel.
// Gives what is wrong, or nothing.
std::string check_draw(const Rig& rig, std::uint64_t seed);

}  // namespace warpfold::testing
