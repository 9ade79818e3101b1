#pragma once

#include <functional>

#include "lowering/rowwise/context.hpp"

// Emits a CPU thread's loops over its tiles.
namespace warpfold::lowering {

// One row, or one vector of rows, and its number among the stage's tiles.
struct RowTile {
  Expr number;
  Point point;
};
using TilesBody = std::function<void(const std::vector<RowTile>&)>;

// The `rows_per_thread` tiles from `first` on, which must exist. `count` is the number of all
// tiles.
std::vector<RowTile> consecutive_tiles(const RowContext& c, Expr first, Expr count);

// Calls `body` with tiles to handle at once, until those from `first` up to `end` are covered.
void loop_over_tiles(const RowContext& c, Expr first, Expr end, Expr count, const TilesBody& body);

}  // namespace warpfold::lowering
