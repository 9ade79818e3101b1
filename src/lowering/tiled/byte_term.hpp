#pragma once

#include <span>

#include "lowering/accumulator.hpp"
#include "schedule/tiled/geometry.hpp"

namespace warpfold::lowering {

// How many steps one term should take. A step whose pieces are narrower than a register shares it
// with its neighbours, which halves the work of scaling for 4-bit blocks.
int steps_in_byte_term(const TiledGeometry& geometry);

// The term that stands for all the products at these pieces. The pieces of one step share their
// scales. With several steps, there is each step's first piece, then each step's second, and so on.
Term byte_term(const Context& c, const Accumulator& sum, const ByteProduct& product,
               std::span<Values* const> pieces, int steps, int lanes);

}  // namespace warpfold::lowering
