#pragma once

#include <map>
#include <vector>

#include "lowering/interface.hpp"

namespace warpfold::lowering {

// A shared array that takes the stores to a tensor. Its first element stands for the offset
// `origin`.
struct StoreRedirect {
  int array = 0;
  Expr origin;
};

// What every part of building one kernel needs.
struct Context {
  const Geometry& geometry;
  Interface& interface;
  Builder& b;
  std::map<int, StoreRedirect>& redirects;  // By tensor.
  const Stage& stage = geometry.profile.stage;
  const Schedule& schedule = geometry.schedule;
  const Target& target = geometry.profile.target;

  Expr index(std::int64_t value) const { return b.integer(interface.index_type(), value); }
};

// A place among some dims: one point, or `lanes` neighbours along the last dim.
struct Point {
  std::vector<int> dims;
  std::vector<Expr> coordinates;
  int lanes = 1;
  Expr valid;
  Expr count;  // If present, only so many of the lanes exist.
  Expr shift;  // If present, it adds to the last coordinate. Apart, it can make an offset aligned.
};

// How many points with so many lanes cover the dims, and the `number`-th of them.
Expr count_points(const Context& c, const std::vector<int>& dims, int lanes);
Point locate(const Context& c, const std::vector<int>& dims, int lanes, Expr number, Expr valid);

// A tile, or a step along its rows.
struct Position {
  const Point& row;
  const Point* step = nullptr;
};

// In elements, to the first lane.
Expr tensor_offset(const Context& c, int tensor, Position where);

// Where a gather's indices lead. Either value is a vector if the lanes go separate ways.
struct Gather {
  IndexSet replaced = 0;
  Expr offset;
  Expr wanted;  // False also where an index is out of range.
};

Gather plain_access(const Context& c);
Expr is_in_range(const Context& c, int index, Expr value);
void add_index(const Context& c, int tensor, int index, Expr value, Gather& gather);

// In the tensor's own type. It is a scalar if all lanes would be alike.
Expr load_tensor(const Context& c, int tensor, Position where, const Gather& gather,
                 bool streaming);
void store_tensor(const Context& c, int tensor, Position where, Expr value, Expr predicate);

// Each cache line of the site's elements, if they are neighbours. The place need not exist.
void prefetch_tensor(const Context& c, int tensor, Position where, const Gather& gather);

// Each lane's position in C order among the dims of `indices`.
Expr position(const Context& c, IndexSet indices, Position where, DType type);
Expr extent(const Context& c, IndexSet indices);

// The stretch of the reduced dims that is the row: all of them, unless it is a segment.
struct Span {
  Expr begin;
  Expr length;
  Expr is_valid;  // False for a segment whose offsets fall, or do not span the whole.
};
Span row_span(const Context& c, const Point& row);

// Which lanes of the point exist.
Expr lane_mask(const Context& c, const Point& point);

}  // namespace warpfold::lowering
