#include "lowering/expression.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "lowering/operations.hpp"
#include "operator/nodes.hpp"

namespace warpfold::lowering {
namespace {

using ir::Op;

Op plain_op(Operation operation) {
  switch (operation) {
    case Operation::negate: return Op::negate;
    case Operation::logical_not: return Op::bit_not;
    case Operation::abs: return Op::abs;
    case Operation::exp: return Op::exp;
    case Operation::log: return Op::log;
    case Operation::sqrt: return Op::sqrt;
    case Operation::tanh: return Op::tanh;
    case Operation::add: return Op::add;
    case Operation::subtract: return Op::subtract;
    case Operation::multiply: return Op::multiply;
    case Operation::divide: return Op::divide;
    case Operation::min: return Op::min;
    case Operation::max: return Op::max;
    case Operation::less: return Op::less;
    case Operation::less_equal: return Op::less_equal;
    case Operation::equal: return Op::equal;
    case Operation::not_equal: return Op::not_equal;
    case Operation::logical_and: return Op::bit_and;
    case Operation::logical_or: return Op::bit_or;
    case Operation::select: return Op::select;
    default: throw std::logic_error("the operation is not one instruction");
  }
}

// Whether the node is a - max(a), which is never positive.
bool is_below_peak(const Stage& stage, NodeId id) {
  const Node& node = stage.op.nodes[id];
  if (node.operation != Operation::subtract || !is_float(stage.types[id].result)) return false;
  const Node& peak = stage.op.nodes[node.operands[1]];
  return peak.operation == Operation::reduce && peak.reducer == Reducer::max &&
         peak.operands[0] == node.operands[0];
}

// The first lane's value. It cannot overflow, so the builder may derive its range and alignment.
Expr emit_exact_form(const Context& c, const AffineForm& form, Position where) {
  Expr sum = c.b.integer(DType::i64, form.constant);
  for (int i = 0; i < std::ssize(form.steps); ++i) {
    if (form.steps[i] != 0)
      sum = sum + c.b.cast(first_position(c, only(i), where), DType::i64) * form.steps[i];
    if (form.sizes[i] != 0) sum = sum + c.b.cast(extent(c, only(i)), DType::i64) * form.sizes[i];
  }
  return sum;
}

// Whether the node's reciprocal is sure to be a normal number, or else exact.
bool is_moderate(const Stage& stage, NodeId id) {
  const Node& node = stage.op.nodes[id];
  if (node.operation == Operation::number) return std::abs(std::log2(std::abs(node.number))) < 100;
  return !is_float(stage.types[id].result) || stage.sums_exponentials(id);
}

}  // namespace

Values::Values(const Context& c, Point row)
    : c_(c), row_(std::move(row)), values_(c.stage.op.nodes.size()) {}

Values::Values(Values& whole_row, const Point& step, bool last_use)
    : c_(whole_row.c_),
      whole_row_(&whole_row),
      step_(&step),
      last_use_(last_use),
      values_(whole_row.values_.size()) {}

Expr Values::get(NodeId id, DType type) {
  // A literal is rounded only once, directly to the type in which it is used.
  const Node& node = c_.stage.op.nodes[id];
  if (node.operation == Operation::number && is_float(type)) return c_.b.number(type, node.number);
  return c_.b.cast(value(id), type);
}

Expr Values::value(NodeId id) {
  if (whole_row_ != nullptr && !c_.stage.along_row(id)) return whole_row_->value(id);
  const Node& node = c_.stage.op.nodes[id];
  const DType type = c_.stage.types[id].result;
  Expr result = raw(id);
  for (std::size_t k = 0; k < node.gathered.size() && is_float(type); ++k) {
    if (!follows_index_input(c_.stage.op, node, k)) continue;
    const Expr position = get(node.operands[k], c_.stage.types[node.operands[k]].result);
    result = select(is_in_range(c_, node.gathered[k], position), c_.b.cast(result, type),
                    c_.b.number(type, std::numeric_limits<double>::quiet_NaN()));
  }
  return result;
}

Expr Values::raw(NodeId id) {
  if (whole_row_ != nullptr && !c_.stage.along_row(id)) return whole_row_->raw(id);
  if (!values_[id]) values_[id] = emit(id);
  return values_[id];
}

void Values::hoist(const std::vector<NodeId>& nodes) {
  for (const NodeId id : nodes) {
    if (!c_.stage.along_row(id)) {
      raw(id);
      continue;
    }
    for (const NodeId operand : c_.stage.op.nodes[id].operands) {
      if (!c_.stage.along_row(operand)) get(operand, c_.stage.types[operand].result);
    }
    if (divides_by_row_value(id)) reciprocal(id);
  }
}

bool Values::divides_by_row_value(NodeId id) const {
  const Node& node = c_.stage.op.nodes[id];
  return node.operation == Operation::divide && c_.stage.along_row(id) &&
         !c_.stage.along_row(node.operands[1]);
}

// x / d is (x * scale) * value. The scale is a power of two that keeps 1 / d in the normal range.
Values::Reciprocal Values::reciprocal(NodeId division) {
  const NodeId id = c_.stage.op.nodes[division].operands[1];
  const Expr divisor = get(id, c_.stage.types[division].operands);
  Expr scale = divisor.like(1);
  if (!is_moderate(c_.stage, id)) {
    const double edge = divisor.type().element == DType::f32 ? 0x1p126 : 0x1p1022;
    const Expr size = unary(Op::abs, divisor);
    scale = select(size < 1 / edge, size.like(0x1p64),
                   select(size.like(edge) < size, size.like(0.25), scale));
  }
  return {scale, divisor.like(1) / (divisor * scale)};
}

Expr Values::emit(NodeId id) {
  const Node& node = c_.stage.op.nodes[id];

  const DType type = c_.stage.types[id].result;
  Builder& b = c_.b;
  switch (node.operation) {
    case Operation::number: return b.number(type, node.number);
    case Operation::scalar: return c_.interface.scalar(b, node.item);
    case Operation::size: return b.cast(extent(c_, only(node.item)), type);
    case Operation::index:
      return b.cast(position(c_, only(node.item), where(), c_.interface.position_type()), type);
    case Operation::load: return emit_load(id);
    case Operation::cast:
      return b.cast(b.cast(get(node.operands[0], c_.stage.types[id].operands), node.dtype), type);
    case Operation::argument:
    case Operation::scan:
    case Operation::reduce: throw std::logic_error("a node is used before it is given its value");
    default: return emit_arithmetic(id);
  }
}

// The value of a node that is affine in the index, where that has the given position.
Expr Values::substitute(NodeId id, int index, Expr position, std::map<NodeId, Expr>& known) {
  const Node& node = c_.stage.op.nodes[id];
  if (!contains(node.free, index)) return c_.b.extract(get(id, DType::i64), 0);
  if (node.operation == Operation::index) return position;
  if (known.contains(id)) return known.at(id);
  std::vector<Expr> operands;
  for (const NodeId operand : node.operands)
    operands.push_back(substitute(operand, index, position, known));
  return known[id] = node.operation == Operation::cast
                         ? operands[0]
                         : c_.b.apply(plain_op(node.operation), operands);
}

Subscript Values::subscript_of(const Node& load, std::size_t k) {
  Builder& b = c_.b;
  const NodeId id = load.operands[k];
  const AffineForm& form = c_.stage.affine[id];
  Subscript subscript{.index = load.gathered[k],
                      .is_inside = form.stays_within(c_.stage.problem, load.gathered[k])};
  if (form.is_exact) subscript.first = emit_exact_form(c_, form, where());

  const Point& point = vector_point(where());
  const int index = point.lanes > 1 ? c_.stage.problem.dims[point.dims.back()].index : 0;
  if (point.lanes == 1 || !contains(c_.stage.op.nodes[id].free & ~form.irregular, index)) {
    if (!form.is_exact) subscript.first = get(id, c_.stage.types[id].result);
    return subscript;
  }
  const auto at = [&](Expr position) {
    std::map<NodeId, Expr> known;
    return substitute(id, index, b.cast(position, DType::i64), known);
  };
  if (!form.is_exact) subscript.first = at(first_position(c_, only(index), where()));
  const Expr step = form.step(index) ? b.integer(DType::i64, *form.step(index))
                                     : b.apply(Op::subtract, {at(c_.index(1)), at(c_.index(0))});
  const Expr spacing = c_.interface.dense_stride(b, only(index), point.dims.back());
  subscript.step = b.apply(Op::multiply, {step, b.cast(spacing, DType::i64)});
  return subscript;
}

Gather Values::gather_of(NodeId load) {
  const Node& node = c_.stage.op.nodes[load];
  Gather gather = plain_access(c_);
  for (std::size_t k = 0; k < node.gathered.size(); ++k)
    add_subscript(c_, node.item, subscript_of(node, k), vector_point(where()).lanes, gather);
  return gather;
}

Expr Values::emit_load(NodeId id) {
  const Node& node = c_.stage.op.nodes[id];
  const TensorDeclaration& tensor = c_.stage.op.signature.tensors[node.item];
  if (!c_.stage.problem.tensors[node.item].present)
    return c_.b.number(c_.stage.types[id].result, *tensor.fallback);

  Gather gather = gather_of(id);
  // Other loads are safe in either arm of a select, and faster without a guard for each lane.
  for (const Condition condition :
       c_.stage.is_strided(node) ? std::vector<Condition>{} : c_.stage.conditions[id]) {
    const Expr truth = get(condition.node, DType::boolean);
    gather.wanted = gather.wanted & (condition.holds ? truth : ~truth);
  }
  const bool streaming = c_.target.cache_hints && c_.target.is_gpu() && last_use_ &&
                         c_.hints.loads && c_.stage.streamed[node.item];
  return load_tensor(c_, node.item, where(), gather, streaming).named(tensor.name);
}

Expr Values::emit_arithmetic(NodeId id) {
  const Node& node = c_.stage.op.nodes[id];
  std::vector<Expr> operands;
  for (const NodeId operand : node.operands) {
    const bool condition = node.operation == Operation::select && operands.empty();
    operands.push_back(get(operand, condition ? DType::boolean : c_.stage.types[id].operands));
  }
  if (const Expr compound = emit_compound(c_.stage, id, operands)) return compound;
  if (node.operation == Operation::rsqrt) return operands[0].like(1) / unary(Op::sqrt, operands[0]);
  if (node.operation == Operation::exp && is_below_peak(c_.stage, node.operands[0])) {
    const bool approximate = whole_row_ != nullptr && whole_row_->approximate_exps[id];
    return unary(approximate ? Op::exp_approximate : Op::exp_nonpositive, operands[0]);
  }
  if (divides_by_row_value(id)) {
    const auto [scale, value] = reciprocal(id);
    return operands[0] * scale * value;
  }
  return c_.b.apply(plain_op(node.operation), operands);
}

}  // namespace warpfold::lowering
