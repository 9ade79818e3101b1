#pragma once

#include <map>
#include <vector>

#include "lowering/addressing.hpp"

// Emits the operator's formulas as IR.
namespace warpfold::lowering {

// The values of the operator's nodes for one row, or at one step along it. Each is emitted on first
// use and then cached.
class Values {
 public:
  Values(const Context& c, Point row);
  // The values at a step. Those that are constant along the row come from `whole_row`.
  Values(Values& whole_row, const Point& step, bool last_use);

  const Point& row() const { return whole_row_ != nullptr ? whole_row_->row_ : row_; }
  Position where() const { return {row(), step_}; }

  Expr get(NodeId id, DType type);
  void set(NodeId id, Expr value) { values_[id] = value; }

  // The value with no conversion: a load has its type in memory, and any other node its own type.
  Expr raw(NodeId id);

  // Like `raw`, but NaN for a gather whose index input is out of range. This check is apart from
  // the load, so that all the loads can be issued before any is waited for.
  Expr value(NodeId id);

  // Emits, ahead of the loop, whatever these nodes need that is constant along the row.
  void hoist(const std::vector<NodeId>& nodes);

  Gather gather_of(NodeId load);

  // The result of find_approximate_exps for the current sweep. Set only on a whole row's Values.
  std::vector<bool> approximate_exps;

 private:
  struct Reciprocal {
    Expr scale;
    Expr value;
  };

  Expr emit(NodeId id);
  Expr emit_load(NodeId id);
  Subscript subscript_of(const Node& load, std::size_t k);
  Expr substitute(NodeId id, int index, Expr position, std::map<NodeId, Expr>& known);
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
