#include "lowering/scan/scan_operation.hpp"

#include <limits>

#include "operator/value_range.hpp"

namespace warpfold::lowering {
namespace {

ir::Op scan_op(Reducer reducer) {
  switch (reducer) {
    case Reducer::sum: return ir::Op::add;
    case Reducer::prod: return ir::Op::multiply;
    case Reducer::min: return ir::Op::min;
    default: return ir::Op::max;
  }
}

}  // namespace

ScanOperation::ScanOperation(const Context& c, NodeId scan)
    : node(scan),
      operand(c.stage.op.nodes[scan].operands[0]),
      type(c.stage.types[scan].operands),
      c_(c),
      op_(scan_op(c.stage.op.nodes[scan].reducer)) {}

Expr ScanOperation::identity(int lanes) const {
  Builder& b = c_.b;
  if (op_ == ir::Op::add || op_ == ir::Op::multiply)
    return b.broadcast(b.number(type, op_ == ir::Op::add ? 0 : 1), lanes);
  const bool is_min = op_ == ir::Op::min;
  if (is_float(type)) {
    const double infinity = std::numeric_limits<double>::infinity();
    return b.broadcast(b.number(type, is_min ? infinity : -infinity), lanes);
  }
  const ValueRange range = ValueRange::of(type);
  return b.broadcast(b.integer(type, is_min ? range.most : range.least), lanes);
}

Expr ScanOperation::operator()(Expr earlier, Expr later) const {
  return !earlier ? later : !later ? earlier : c_.b.apply(op_, {earlier, later});
}

Expr ScanOperation::scan_lanes(Expr vector) const {
  Builder& b = c_.b;
  const int count = vector.lanes();
  std::vector<Expr> lanes(count);
  if (c_.target.is_gpu()) {
    Expr so_far;
    for (int lane = 0; lane < count; ++lane)
      lanes[lane] = so_far = (*this)(so_far, b.extract(vector, lane));
    return b.pack(lanes);
  }
  // Sklansky's network: the upper half of each run takes the last lane of its lower half. Its
  // first shuffles stay within 16 bytes, where they are cheapest.
  for (int half = 1; half < count; half *= 2) {
    for (int lane = 0; lane < count; ++lane)
      lanes[lane] = b.extract(vector, lane / (2 * half) * (2 * half) + half - 1);
    const Expr is_lower = equal(b.iota(DType::i32, count) & half, 0);
    vector = (*this)(select(is_lower, identity(), b.pack(lanes)), vector);
  }
  return vector;
}

}  // namespace warpfold::lowering
