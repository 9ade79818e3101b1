#include "ir/round_to_odd.hpp"

namespace warpfold::ir {
namespace {

Expr of_double(Expr value) {
  Builder& b = *value.builder;
  const Expr nearest = b.cast(value, DType::f32);
  const Expr kept = unary(Op::abs, b.cast(nearest, DType::f64));
  const Expr above = unary(Op::abs, value) < kept;
  const Expr below = kept < unary(Op::abs, value);
  const Expr bits =
      b.apply(Op::subtract, {b.reinterpret(nearest, DType::i32), b.cast(above, DType::i32)});
  return b.reinterpret(bits | b.cast(above | below, DType::i32), DType::f32);
}

// The low bits of a large integer become one sticky bit, so that an f32 holds the rest exactly.
// Each step leaves from 10 to 24 bits: a bf16 keeps 8, and an f16 is infinite by then.
Expr of_integer(Expr value) {
  Builder& b = *value.builder;
  const DType type = value.type().element;
  for (int size = 24; size < 8 * size_of(type); size += 14) {
    const Expr limit = b.integer(type, std::int64_t{1} << size);
    const Expr low_bits = b.integer(type, (std::int64_t{1} << (size - 10)) - 1);
    const Expr sticky = (value | ((value & low_bits) + low_bits)) & ~low_bits;
    value = select((limit <= value) | (value < -limit), sticky, value);
  }
  return b.cast(value, DType::f32);
}

}  // namespace

Expr round_to_odd(Expr value) {
  const DType type = value.type().element;
  if (type == DType::f64) return of_double(value);
  return is_integer(type) ? of_integer(value) : value.builder->cast(value, DType::f32);
}

}  // namespace warpfold::ir
