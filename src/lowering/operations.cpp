#include "lowering/operations.hpp"

#include <bit>

#include "ir/functions.hpp"
#include "operator/value_range.hpp"

namespace warpfold::lowering {
namespace {

using ir::Expr;
using ir::Op;

// An integer with its range. A masked lane may lie outside the range, as an index past the end
// does. Its result is unused, but nothing may trap or be undefined for it.
struct Ranged {
  Expr value;
  ValueRange range;

  std::optional<std::int64_t> constant() const {
    return range.least == range.most ? std::optional(range.least) : std::nullopt;
  }
  Expr like(std::int64_t number) const {
    return value.builder->integer(value.type().element, number);
  }
};

Expr wrapping(Op op, Expr x, Expr y) { return x.builder->apply(op, {x, y}); }

struct Division {
  Expr quotient;
  Expr remainder;
};

Division divide_down(const Ranged& a, const Ranged& b) {
  const Expr x = a.value;
  const std::optional<std::int64_t> fixed = b.constant();
  if (fixed > 0 && std::has_single_bit(static_cast<std::uint64_t>(*fixed)))
    return {x >> std::countr_zero(static_cast<std::uint64_t>(*fixed)), x & a.like(*fixed - 1)};

  const Expr y = fixed ? b.like(*fixed) : b.value;
  const bool positive = b.range.least > 0;
  const Expr zero = a.like(0);
  const Expr divisor = positive ? max(y, 1) : select(equal(y, 0) | equal(y, -1), a.like(1), y);
  if (positive && a.range.least >= 0) return {x / divisor, x % divisor};

  const Expr truncated = wrapping(Op::signed_divide, x, divisor);
  const Expr rest = wrapping(Op::subtract, x, wrapping(Op::multiply, truncated, divisor));
  const Expr too_high = positive ? rest < 0 : ~equal(rest, 0) & ((rest ^ divisor) < 0);
  Expr quotient = wrapping(Op::subtract, truncated, select(too_high, a.like(1), zero));
  if (!positive) quotient = select(equal(y, 0), zero, select(equal(y, -1), -x, quotient));
  return {quotient, wrapping(Op::add, rest, select(too_high, divisor, zero))};
}

// A count that is negative, or as large as the width, shifts every bit out.
Expr shift(Operation operation, const Ranged& a, const Ranged& b) {
  const int last = 8 * size_of(a.value.type().element) - 1;
  const std::optional<std::int64_t> fixed = b.constant();
  const Expr given = fixed ? b.like(*fixed) : b.value;
  const bool is_within = b.range.least >= 0 && b.range.most <= last;
  const Expr within =
      is_within ? given.builder->truth(true) : (b.like(0) <= given) & (given <= last);
  const Expr count = fixed ? b.like(*fixed & last) : given & last;
  if (operation == Operation::shift_right) return a.value >> select(within, count, b.like(last));
  // As a product, since C leaves the shift of a negative number undefined.
  const Expr factor = fixed ? a.like(std::int64_t{1} << (*fixed & last)) : a.like(1) << count;
  return select(within, wrapping(Op::multiply, a.value, factor), a.like(0));
}

Expr divide_or_shift(const Stage& stage, NodeId id, Expr x, Expr y) {
  const Node& node = stage.op.nodes[id];
  const auto ranged = [&](Expr value, int k) {
    return Ranged{value,
                  stage.ranges[node.operands[k]].value_or(ValueRange::of(value.type().element))};
  };
  const Ranged a = ranged(x, 0);
  const Ranged b = ranged(y, 1);
  if (is_bitwise(node.operation)) return shift(node.operation, a, b);
  const Division division = divide_down(a, b);
  return node.operation == Operation::modulo ? division.remainder : division.quotient;
}

}  // namespace

Expr emit_compound(const Stage& stage, NodeId id, const std::vector<Expr>& operands) {
  const Expr x = operands.front();
  const Expr y = operands.back();
  const bool real = is_float(x.type().element);
  switch (stage.op.nodes[id].operation) {
    case Operation::floor_divide:
      return real ? ir::real_floor_divide(x, y) : divide_or_shift(stage, id, x, y);
    case Operation::modulo: return real ? ir::real_modulo(x, y) : divide_or_shift(stage, id, x, y);
    case Operation::shift_left:
    case Operation::shift_right: return divide_or_shift(stage, id, x, y);
    case Operation::bit_and: return x & y;
    case Operation::bit_or: return x | y;
    case Operation::bit_xor: return x ^ y;
    case Operation::floor: return real ? unary(Op::floor, x) : x;
    case Operation::round: return real ? unary(Op::round, x) : x;
    case Operation::erf: return ir::erf(x);
    case Operation::sin: return ir::sin(x);
    case Operation::cos: return ir::cos(x);
    case Operation::pow: return ir::pow(x, y);
    default: return {};
  }
}

}  // namespace warpfold::lowering
