#pragma once

#include <span>

#include "lowering/accumulator.hpp"
#include "lowering/tiled/steps.hpp"

namespace warpfold::lowering {

// How many steps one term should take. A step whose pieces are narrower than a register shares it
// with its neighbours, which halves the work of scaling for 4-bit blocks.
int steps_in_byte_term(const TiledGeometry& geometry);

// Gives a vector that all the columns of a row share. It may load it, and not call `compute`.
using RowVector = std::function<Expr(DType type, const std::function<Expr()>& compute)>;

// The term that stands for all the products at these pieces. The pieces of one step share their
// scales. With several steps, there is each step's first piece, then each step's second, and so on.
Term byte_term(const TiledContext& c, const Accumulator& sum, const ByteProduct& product,
               std::span<Values* const> pieces, int steps, const RowVector& of_row);

}  // namespace warpfold::lowering
