#include <cmath>

#include "ir/passes/passes.hpp"
#include "ir/rewriter.hpp"

namespace warpfold::ir {
namespace {

Expr to_small_integer(Expr x, DType type) {
  Builder& b = *x.builder;
  if (x.type().element == DType::boolean) return b.reinterpret(b.cast(x, DType::i32), type);
  if (is_integer(x.type().element))
    return b.reinterpret(b.cast(min(max(x, least_of(type)), largest_of(type)), DType::i32), type);
  x = select(equal(x, x), x, x.like(0));
  x = b.apply(Op::fast_max, {x, x.like(least_of(type))});
  x = b.apply(Op::fast_min, {x, x.like(largest_of(type))});
  return b.reinterpret(b.cast(unary(Op::round, x), DType::i32), type);
}

Expr to_float8(Expr x, DType type) {
  Builder& b = *x.builder;
  const int dropped = 23 - fraction_bits(type);
  const int bias = exponent_bias(type);
  const Expr size = b.apply(Op::fast_min, {unary(Op::abs, x), x.like(largest_of(type))});
  const Expr bits = b.reinterpret(size, DType::i32);
  // As for a bf16, and with the exponent's bias changed.
  const int rebias = (127 - bias) << 23;
  const Expr normal =
      (bits + ((1 << (dropped - 1)) - 1 - rebias) + ((bits >> dropped) & 1)) >> dropped;
  // One ulp of this number is that of a denormal, so adding it does the rounding.
  const Expr denormal =
      b.reinterpret(size + std::ldexp(1.0, dropped + 1 - bias), DType::i32) & 0x7f;
  const Expr finite = select(size < std::ldexp(1.0, 1 - bias), denormal, normal);
  const Expr sign = (b.reinterpret(x, DType::i32) >> 24) & 0x80;
  return b.reinterpret(select(equal(x, x), finite, finite.like(0x7f)) | sign, type);
}

// By way of f16, whose denormals take in those of both types.
Expr from_float8(Expr x) {
  Builder& b = *x.builder;
  const auto widened = [&](Expr bits) {
    return b.cast(b.reinterpret(bits, DType::f16), DType::f32);
  };
  if (x.type().element == DType::f8e5m2) return widened(b.reinterpret(x, DType::i32) << 8);
  // The sign lands in bit 14 too, which must be clear except in a NaN. Only in a NaN does the sum
  // carry into that bit.
  const Expr bits = b.cast(b.reinterpret(x, DType::i8), DType::i32) * 128;
  return widened(bits ^ ((bits + 0x80) & 0x4000)) * 256;
}

class ExpandCasts : public Rewriter {
 public:
  explicit ExpandCasts(const Target& target) : target_(target) {}

 private:
  Expr compute(const Compute& compute, Type type) override {
    if (compute.op != Op::cast) return b.compute(compute, type);
    const Expr x = b.at(compute.operands[0]);
    if (is_small_integer(type.element)) return to_small_integer(x, type.element);
    if (is_float8(type.element)) return to_float8(x, type.element);
    // The CPU's back end does the same in 16-bit lanes, which the IR has no arithmetic for.
    if (is_float8(x.type().element) && target_.is_gpu()) return from_float8(x);
    if (x.type().element == DType::bf16)
      return b.reinterpret(b.reinterpret(x, DType::i32) << 16, DType::f32);
    if (type.element != DType::bf16 || target_.rounds_bf16) return b.compute(compute, type);

    // Adding just under half of the last place, and the last bit, rounds to nearest even. A NaN
    // would carry into the sign.
    const Expr bits = b.reinterpret(x, DType::i32);
    const Expr rounded = b.apply(Op::add, {bits, ((bits >> 16) & 1) + 0x7fff}) >> 16;
    return b.reinterpret(select(equal(x, x), rounded, bits.like(0x7fff)), DType::bf16);
  }

  const Target& target_;
};

}  // namespace

Kernel expand_casts(Kernel kernel, const Target& target) {
  return ExpandCasts(target).run(std::move(kernel));
}

}  // namespace warpfold::ir
