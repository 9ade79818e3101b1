#pragma once

#include "lowering/addressing.hpp"

// Emits the arithmetic of one scan, within a thread.
namespace warpfold::lowering {

class ScanOperation {
 public:
  ScanOperation(const Context& c, NodeId scan);

  NodeId node;
  NodeId operand;
  DType type;

  Expr identity(int lanes = 1) const;

  // An absent value stands for the identity.
  Expr operator()(Expr earlier, Expr later) const;

  // The inclusive scan of a vector's lanes.
  Expr scan_lanes(Expr vector) const;

 private:
  const Context& c_;
  ir::Op op_;
};

}  // namespace warpfold::lowering
