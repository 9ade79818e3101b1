#pragma once

#include <map>
#include <vector>

#include "lowering/interface.hpp"

// Emits the offsets, masks, loads and stores of tensors, given a place in the iteration space. It
// hides whether an access is contiguous, strided, broadcast or gathered.
namespace warpfold::lowering {

// Sends the stores to a tensor into a shared array instead, for write combining. The array's first
// element stands for the tensor's offset `origin`.
struct StoreRedirect {
  int array = 0;
  Expr origin;
};

// Which accesses get a non-temporal hint.
struct CacheHints {
  bool loads = false;
  bool stores = false;
  bool row_stores = false;  // Also the stores of outputs with one value per row.
};

// The state that all the emitters of one kernel share.
struct Context {
  const Stage& stage;
  const Target& target;
  Interface& interface;
  Builder& b;
  CacheHints hints;
  std::map<int, StoreRedirect>* redirects = nullptr;  // By tensor.

  Expr index(std::int64_t value) const { return b.integer(interface.index_type(), value); }
};

// Coordinates along some dims: one element, or `lanes` neighbours along the last dim.
struct Point {
  std::vector<int> dims;
  std::vector<Expr> coordinates;
  int lanes = 1;
  Expr valid;  // False if the point is out of bounds.
  Expr count;  // If present, only so many of the lanes exist.
  // If present, it is added to the last coordinate. It is kept apart so that the builder can
  // recognise the offset that is known to be aligned.
  Expr shift;
};

// `count_points` is how many points of `lanes` elements cover the dims. `locate` returns the
// `number`-th of them, in C order.
Expr count_points(const Context& c, const std::vector<int>& dims, int lanes);
Point locate(const Context& c, const std::vector<int>& dims, int lanes, Expr number, Expr valid);

// A place in the iteration space: a tile of rows and, inside a sweep, a step along them.
struct Position {
  const Point& row;
  const Point* step = nullptr;
};

// The offset of the first lane, in elements.
Expr tensor_offset(const Context& c, int tensor, Position where);

// The one of the two points that has lanes, or else the row.
const Point& vector_point(Position where);

// A computed position along one of a tensor's indices.
struct Subscript {
  int index = 0;
  Expr first;              // The first lane's if there is a `step`, and otherwise every lane's.
  Expr step;               // From lane to lane. Both are then i64 scalars.
  bool is_inside = false;  // It is in range at every point that exists.
};

// What a gather's indices add to an access. `offset` and `wanted` are vectors if they differ
// between lanes.
struct Gather {
  IndexSet replaced = 0;  // The tensor's indices that the gather supplies.
  Expr offset;
  Expr wanted;  // The load's predicate. It is false where an index is out of range.
  // The subscripts that move evenly through memory from lane to lane. The two above leave them out.
  std::vector<Subscript> stepping;
};

Gather plain_access(const Context& c);  // An access with no gathered index.
Expr is_in_range(const Context& c, int index, Expr value);
// Extends the gather, of a vector with so many lanes.
void add_subscript(const Context& c, int tensor, const Subscript& subscript, int lanes,
                   Gather& gather);

// The result has the tensor's own type. It is a scalar if all lanes would be equal.
Expr load_tensor(const Context& c, int tensor, Position where, const Gather& gather,
                 bool streaming);
void store_tensor(const Context& c, int tensor, Position where, Expr value, Expr predicate);

// Prefetches each cache line of the elements at `where`, unless they lie far apart. They
// may be out of bounds.
void prefetch_tensor(const Context& c, int tensor, Position where, const Gather& gather);

// Each lane's position in C order among the dims of `indices`.
Expr position(const Context& c, IndexSet indices, Position where, DType type);
Expr first_position(const Context& c, IndexSet indices, Position where);  // The first lane's.
Expr extent(const Context& c, IndexSet indices);

// The range of the reduced dims that a row covers: all of them, unless it is a segment.
struct Span {
  Expr begin;
  Expr length;
  Expr is_valid;  // False if the segment's offsets were bad, and had to be clamped.
};
Span row_span(const Context& c, const Point& row);

// Which lanes of the point are in bounds.
Expr lane_mask(const Context& c, const Point& point);

}  // namespace warpfold::lowering
