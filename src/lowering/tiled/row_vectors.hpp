#pragma once

#include "lowering/tiled/byte_term.hpp"

// A term that spans several steps needs vectors that depend only on its row: packed scales, and the
// products with a weight's offset. The CPU computes them once for a chunk, and keeps them on the
// stack for all the tiles.
namespace warpfold::lowering {

class RowVectors {
 public:
  explicit RowVectors(const TiledContext& c) : c_(c) {}

  // For one term, where `row` counts from the block's first and `step` from the chunk's. All terms
  // must ask for their vectors in the same order.
  RowVector storing(Expr row, Expr step);
  RowVector loading(Expr row, Expr step) const;

 private:
  ir::Access access(std::size_t number, DType type, Expr row, Expr step) const;
  std::int64_t terms_in_row() const;

  const TiledContext& c_;
  std::vector<int> arrays_;
};

}  // namespace warpfold::lowering
