#pragma once

#include "lowering/tiled/steps.hpp"

// Computes one side's operands for a chunk of steps, and stores them in shared memory or, on the
// CPU, on the stack. So a weight is unpacked once for all the tiles that use it, and lies as they
// read it.
namespace warpfold::lowering {

class StagedOperands {
 public:
  StagedOperands(const TiledContext& c, int side);

  // Stages the side's elements from `first` on. `thread` is this one's index in the block. Unless
  // `guarded`, the chunk must have all of its steps, and no ragged one.
  void fill(Expr first, const StepRange& chunk, bool guarded, Expr thread);

  // The operands at a piece, among those that were staged. `tile` is a multiple of a CPU tile's
  // span, and `step` counts from the chunk's first.
  Tuple read(Expr tile, Expr element, Expr step, const Piece& piece) const;

 private:
  struct Chunk;

  ir::Access access(std::size_t operand, Expr offset, int lanes) const;
  Expr offset(Expr tile, Expr element, Expr step, int place) const;
  Tuple evaluate(const Chunk& chunk, Expr element, int lanes, const Piece& piece) const;
  void write(const Tuple& values, Expr element, Expr step, int place, int lanes) const;
  void fill_item(const Chunk& chunk, Expr element, Expr step, Expr valid) const;
  int item_elements() const;
  void fill_together(const Chunk& chunk, bool guarded, Expr thread) const;
  void fill_alone(const Chunk& chunk) const;

  const TiledContext& c_;
  int side_;
  const TileSide& own_;
  std::vector<int> arrays_;  // One for each operand.
};

}  // namespace warpfold::lowering
