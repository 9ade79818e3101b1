#pragma once

#include <vector>

#include "lowering/addressing.hpp"

namespace warpfold::lowering {

// The values of the operator's nodes at one site, each emitted when it is first asked for.
class Values {
 public:
  Values(const Context& c, Point row);
  // At a step along the row of `whole_row`.
  Values(Values& whole_row, const Point& step, bool last_use);

  const Point& row() const { return whole_row_ != nullptr ? whole_row_->row_ : row_; }
  Position where() const { return {row(), step_}; }

  Expr get(NodeId id, DType type);
  void set(NodeId id, Expr value) { values_[id] = value; }

  // A load as it is in memory; otherwise the node's own type.
  Expr raw(NodeId id);

  // The same, but NaN for a gather whose index input is out of range. That comes apart from the
  // load, so that no load waits for another.
  Expr value(NodeId id);

  // Emits what these nodes need that is the same all along the row, ahead of any loop.
  void hoist(const std::vector<NodeId>& nodes);

  Gather gather_of(NodeId load);

  // Of a whole row: find_approximate_exps, for the sweep that is being emitted.
  std::vector<bool> approximate_exps;

 private:
  struct Reciprocal {
    Expr scale;
    Expr value;
  };

  Expr emit(NodeId id);
  Expr emit_load(NodeId id);
  Expr emit_arithmetic(NodeId id);
  bool divides_by_row_value(NodeId id) const;
  Reciprocal reciprocal(NodeId division);

  const Context& c_;
  Point row_;
  Values* whole_row_ = nullptr;
  const Point* step_ = nullptr;
  bool last_use_ = true;  // No later sweep reads this step's inputs from memory.
  std::vector<Expr> values_;
};

}  // namespace warpfold::lowering
