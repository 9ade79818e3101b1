#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/numbers.hpp"
#include "lowering/rig.hpp"

namespace warpfold::testing {

template <typename T>
T pick(Random& random, std::initializer_list<T> values) {
  return values.begin()[random.below(values.size())];
}

// A contiguous array, or a view that is transposed, padded, sliced, reversed or broadcast.
Layout draw_layout(Random& random, DType dtype, const Extents& shape);

// For each stage, one of its space's configs, or any legal schedule, however wasteful.
Config draw_config(const OperatorSpace& space, Random& random);

// Draws an operator, shape, type, axes, layout and schedule from the seed, and checks the kernel.
// Gives what is wrong, or nothing.
std::string check_draw(const Rig& rig, std::uint64_t seed);

// Likewise, for operators with scans, and for those with affine subscripts.
std::string check_scan_draw(const Rig& rig, std::uint64_t seed);
std::string check_subscript_draw(const Rig& rig, std::uint64_t seed);

// Likewise, for the operators that the tiled and nested families take. Each index gets a size, and
// each tensor a layout.
std::string check_family_draw(const Rig& rig, std::uint64_t seed);

}  // namespace warpfold::testing
