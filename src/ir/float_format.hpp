#pragma once

#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "ir/builder.hpp"

// What the elementary functions share: the layouts of f32 and f64, and polynomials.
namespace warpfold::ir {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Format {
  DType bits;
  int fraction;  // Its width in bits.
  int bias;
  double ln2_high;  // Short enough that its product with any exponent is exact.
  double ln2_low;   // The rest of ln 2.
  int exp_terms;    // Terms of the Taylor series, here and below, for an error well under an ulp.
  int log_terms;
};

inline Format format_of(Expr x) {
  if (x.type().element == DType::f32)
    return {DType::i32, 23, 127, 0x1.62ep-1, 0x1.0bfbe8e7bcd5ep-15, 8, 5};
  return {DType::i64, 52, 1023, 0x1.62e42feep-1, 0x1.a39ef35793c76p-33, 14, 11};
}

// The coefficients rise in degree.
inline Expr polynomial(Expr x, const std::vector<double>& coefficients, double scale = 1) {
  Expr sum = x.like(coefficients.back() * scale);
  for (std::size_t k = coefficients.size() - 1; k-- > 0;)
    sum = fma(sum, x, x.like(coefficients[k] * scale));
  return sum;
}

// Adding this constant to a float rounds it to an integer, and leaves that integer in the low bits,
// plus the exponent's bias and `lift`.
inline double shifter(const Format& format, int lift = 0) {
  return std::ldexp(1.5, format.fraction) + format.bias + lift;
}

// x = 2^k (1 + f), with 1 + f within a factor of root 2 of 1.
struct LogParts {
  Expr k;
  Expr f;
};

inline LogParts split_for_log(Expr x) {
  Builder& b = *x.builder;
  const Format format = format_of(x);
  const DType real = x.type().element;
  const Expr denormal = x < std::ldexp(1.0, 1 - format.bias);
  const Expr bits =
      b.reinterpret(select(denormal, x * std::ldexp(1.0, format.fraction), x), format.bits);
  const Expr root_half = b.reinterpret(x.like(std::numbers::sqrt2 / 2), format.bits);
  const Expr exponent = b.apply(Op::subtract, {bits, root_half}) >> format.fraction;
  const Expr f =
      b.reinterpret(b.apply(Op::subtract, {bits, exponent << format.fraction}), real) - 1;
  const Expr k = b.cast(b.cast(exponent, DType::i32), real) -
                 select(denormal, x.like(format.fraction), x.like(0));
  return {k, f};
}

}  // namespace warpfold::ir
