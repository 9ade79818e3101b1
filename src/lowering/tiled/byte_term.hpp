#pragma once

#include <span>

#include "lowering/accumulator.hpp"
#include "schedule/tiled/byte_products.hpp"

namespace warpfold::lowering {

// The term that stands for all the products at these pieces of a step, which share their scales. It
// has a quarter as many lanes as they have together.
Term byte_term(const Context& c, const Accumulator& sum, const ByteProduct& product,
               std::span<Values* const> pieces);

}  // namespace warpfold::lowering
