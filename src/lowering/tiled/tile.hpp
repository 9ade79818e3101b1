#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>

#include "lowering/tiled/byte_term.hpp"
#include "lowering/tiled/staging.hpp"

// Emits the innermost work of a tiled kernel: one thread's tile of accumulators takes in one step.
namespace warpfold::lowering {

using StagedSides = std::array<std::optional<StagedOperands>, 2>;

// One row or column of a tile.
struct TileLine {
  Coordinate coordinate;
  Expr staged_tile;  // This and the next are as in StagedOperands::read.
  Expr staged_element;
};

// Its Partials have each row's columns in turn, and for each of those all the accumulators.
class Tile {
 public:
  Tile(const TiledContext& c, const Accumulators& accumulators, const StagedSides& staged,
       std::array<std::vector<TileLine>, 2> lines)
      : c_(c), accumulators_(accumulators), staged_(staged), lines_(std::move(lines)) {}

  const std::vector<TileLine>& lines(int side) const { return lines_[side]; }
  Point point(std::size_t row, std::size_t column) const;

  Partials identity() const;

  // How many iterations of `steps` steps may add to one state in a chain.
  std::int64_t longest_run(std::int64_t steps) const;

  // `staged_step` counts from the chunk's first. `valid` is as in pieces_of. `steps` is 1, or
  // steps_in_byte_term. Without `row_vectors`, each term computes its own.
  Partials absorb(Partials state, Expr step, Expr staged_step, Expr valid, int steps = 1,
                  const std::function<RowVector(Expr row)>& row_vectors = {}) const;

 private:
  struct Formulas;
  using Place = std::array<std::size_t, 2>;  // A row and a column.
  using StagedValues =
      std::map<std::tuple<int, std::size_t, int>, Tuple>;  // By side, line and piece.

  int inner_side() const;
  Partials absorb_pieces(Partials state, std::span<const Piece> pieces, Expr staged_step, int steps,
                         const std::function<RowVector(Expr row)>& row_vectors) const;
  void supply_staged(Values& values, Place at, const Piece& piece, Expr staged_step,
                     StagedValues& read) const;
  std::vector<Term> terms_of(std::size_t accumulator, std::deque<Formulas>& pieces, int steps,
                             const RowVector& of_row) const;

  const TiledContext& c_;
  const Accumulators& accumulators_;
  const StagedSides& staged_;
  std::array<std::vector<TileLine>, 2> lines_;
};

}  // namespace warpfold::lowering
