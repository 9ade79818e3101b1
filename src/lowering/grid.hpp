#pragma once

#include <functional>

#include "lowering/addressing.hpp"

// Adds kernels to a program, and gives each block its part of the iteration space.
namespace warpfold::lowering {

// `build` emits the kernel's body, and returns how many blocks it needs.
void add_kernel(ir::Program& program, const Target& target, int threads,
                const std::function<CountFormula(Builder&)>& build);

// The thread's number in its block, as an i32.
Expr thread_in_block(Builder& b);

// The Launch::work of a kernel that passes over each of the stage's rows this many times, with so
// many rows in a vector.
std::vector<CountFormula> estimate_row_work(const Stage& stage, int sweeps, int row_lanes);

// Where a block's part begins along each dim of its grid, and its number among those that share it.
struct BlockOrigin {
  std::vector<Expr> starts;
  Expr split;
};

// Emits `body` for the block. The grid has a block for each step of the factors' dims, the last the
// fastest, times `multiplier` splits. If a launch cannot have so many, each block loops. Returns
// the launch's formula.
CountFormula for_each_block(const Context& c, CountFormula grid,
                            const std::function<void(const BlockOrigin&)>& body);

// A coordinate along one dim, of one element or of a vector's first.
struct Coordinate {
  std::optional<int> dim;  // Absent if the problem has dropped it.
  Expr at;                 // Always in bounds, so that loads need no guard.
  Expr exists;             // False if `at` had to be moved.
  Expr count;              // As in Point.
  int lanes = 1;
};

// `at` must be a multiple of `lanes`. `is_inside` promises that its first lane exists.
Coordinate make_coordinate(const Context& c, std::optional<int> dim, Expr at, int lanes,
                           bool is_inside);

// The point with these further coordinates. At most one of them all may be a vector.
Point extended(Point point, const Coordinate& coordinate);
Point extended(Point point, const Point& more);

// The point that is one lane of a vector point. It may be out of bounds.
Point lane_of(Point point, Expr lane);

// The first of the grid's dims as a point, where each block takes one element of those.
Point batch_point(const Context& c, const std::vector<int>& dims, const BlockOrigin& origin);

}  // namespace warpfold::lowering
