#include <cmath>
#include <limits>
#include <numbers>

#include "ir/float_format.hpp"
#include "ir/passes/passes.hpp"
#include "ir/rewriter.hpp"

namespace warpfold::ir {
namespace {

std::vector<double> exp_series(int first, int end) {
  std::vector<double> coefficients;
  double factorial = 1;
  for (int k = 0; k < end; factorial *= ++k) {
    if (k >= first) coefficients.push_back(1 / factorial);
  }
  return coefficients;
}

// These keep a NaN, and are one instruction on x86.
Expr at_least(Expr x, double least) { return select(x < least, x.like(least), x); }
Expr at_most(Expr x, double most) { return select(x.like(most) < x, x.like(most), x); }

Expr power_of_two(Expr shifted) {
  const Format format = format_of(shifted);
  Builder& b = *shifted.builder;
  return b.reinterpret(b.reinterpret(shifted, format.bits) << format.fraction,
                       shifted.type().element);
}

// x = j ln 2 + rest, with the rest at most half of ln 2 in size.
struct Reduced {
  Expr shifted;
  Expr j;
  Expr rest;
};

Reduced reduce_range(Expr x, double shift) {
  const Format format = format_of(x);
  const Expr shifted = fma(x, x.like(std::numbers::log2e), x.like(shift));
  const Expr j = shifted - shift;
  return {shifted, j, fma(j, x.like(-format.ln2_low), fma(j, x.like(-format.ln2_high), x))};
}

// The hardware's 2^f is accurate only for a small f, and the rounded product x log2(e) has too few
// bits to serve as f. So the product's integer part goes into the exponent, and f is the rest,
// including whatever clamping took off that integer.
Expr exp_by_hardware(Expr x, bool nonpositive) {
  Builder& b = *x.builder;
  const double zero = shifter(format_of(x));
  Expr shifted = b.apply(Op::fast_max,
                         {fma(x, x.like(std::numbers::log2e), x.like(zero)), x.like(zero - 126)});
  if (!nonpositive) shifted = b.apply(Op::fast_min, {shifted, x.like(zero + 127)});
  const Expr f =
      fma(x, x.like(0x1.4ae0bf85ddf44p-26), fma(x, x.like(0x1.715476p+0), x.like(zero) - shifted));
  return unary(Op::exp2, f) * power_of_two(shifted);
}

// x = j ln 2 + rest, with j in steps of 1/32. The table holds 2 to the fraction of j, and the rest
// is small enough for a quadratic. The total error is under 2 ulps.
Expr exp_by_table(Expr x, bool nonpositive) {
  constexpr int kSteps = 32;
  constexpr double kReach = std::numbers::ln2 / kSteps / 2;
  Builder& b = *x.builder;
  const Format format = format_of(x);
  std::vector<Expr> powers;
  for (int k = 0; k < kSteps; ++k) powers.push_back(x.like(std::exp2(k / double{kSteps})));

  x = at_least(x, -(format.bias + format.fraction + 2) * std::numbers::ln2);
  if (!nonpositive) x = at_most(x, (format.bias + 2) * std::numbers::ln2);
  const Reduced reduced = reduce_range(x, std::ldexp(1.5, format.fraction) / kSteps);
  const Expr power =
      b.compute({.op = Op::lookup, .operands = {b.pack(powers).id, reduced.shifted.id}}, x.type());
  // Chebyshev economisation: the linear term absorbs most of the cubic one.
  const Expr slope = fma(reduced.rest, x.like(0.5), x.like(1 + kReach * kReach / 8));
  return b.apply(Op::scale, {fma(power * reduced.rest, slope, power), reduced.j});
}

Expr exp_by_polynomial(Expr x, bool nonpositive) {
  // Fitted so that, with its roundings, the f32 result is always within 2 ulps.
  static const std::vector<double> fitted = {
      1, 0x1.ffffeep-1, 0x1.fffd94p-2, 0x1.555d62p-3, 0x1.574948p-5, 0x1.0eb834p-7};
  const Format format = format_of(x);
  const std::vector<double> series =
      format.bits == DType::i32 ? fitted : exp_series(0, format.exp_terms);
  if (nonpositive) {
    // 2^j is scaled up to keep it out of the denormals, and the polynomial is scaled down to match.
    constexpr int kLift = 64;
    // At the clamp the power is exactly 0. A product that underflows to it, as for each masked
    // element, would take some processors a hundred cycles.
    x = at_least(x, -(format.bias + kLift) * std::numbers::ln2);
    const Reduced reduced = reduce_range(x, shifter(format, kLift));
    return polynomial(reduced.rest, series, std::ldexp(1.0, -kLift)) *
           power_of_two(reduced.shifted);
  }
  x = at_least(x, -(format.bias + format.fraction + 2) * std::numbers::ln2);
  // 2^j may be out of range where the result is not, so it is applied in two halves.
  const Reduced reduced =
      reduce_range(at_most(x, (format.bias + 2) * std::numbers::ln2), shifter(format));
  const Expr half = fma(reduced.j, x.like(0.5), x.like(shifter(format)));
  const Expr other = reduced.shifted - (half - shifter(format));
  return polynomial(reduced.rest, series) * power_of_two(half) * power_of_two(other);
}

Expr expand_log(Expr x) {
  const Format format = format_of(x);
  const auto [k, f] = split_for_log(x);

  // log(1 + f) = 2 atanh(s) = f - s (f - tail), which leaves the leading term exact.
  const Expr s = f / (f + 2);
  std::vector<double> series;
  for (int term = 1; term <= format.log_terms; ++term) series.push_back(2.0 / (2 * term + 1));
  const Expr tail = polynomial(s * s, series) * (s * s);
  const Expr small = fma(s, tail - f, k * format.ln2_low);
  const Expr result = fma(k, x.like(format.ln2_high), f) + small;

  const Expr at_edge =
      select(equal(x, 0), x.like(-kInfinity), x.like(std::numeric_limits<double>::quiet_NaN()));
  return select(x.like(0) < x, select(x < kInfinity, result, x), at_edge);
}

// From t = exp(2 |x|) - 1, computed so that nothing cancels near 0.
Expr expand_tanh(Expr x) {
  const Format format = format_of(x);
  const Reduced reduced = reduce_range(at_most(unary(Op::abs, x), 20) * 2, shifter(format));
  const Expr r = reduced.rest;
  const Expr scale = power_of_two(reduced.shifted);
  const Expr t =
      fma(scale, fma(r * r, polynomial(r, exp_series(2, format.exp_terms + 1)), r), scale - 1);
  const Expr size = t / (t + 2);
  return select(x < 0, -size, select(equal(x, 0), x, size));
}

class ExpandMath : public Rewriter {
 public:
  explicit ExpandMath(const Target& target) : target_(target) {}

 private:
  Expr compute(const Compute& compute, Type type) override {
    switch (compute.op) {
      case Op::exp:
      case Op::exp_nonpositive:
      case Op::exp_approximate: {
        const Expr x = b.at(compute.operands[0]);
        const bool single = type.element == DType::f32;
        if (compute.op == Op::exp_approximate && single && target_.has_exp2)
          return unary(Op::exp2, x * std::numbers::log2e);
        const bool fills = target_.has_lookup && type.bytes() % target_.vector_bytes == 0;
        const auto expand = single && target_.has_exp2 ? exp_by_hardware
                            : single && fills          ? exp_by_table
                                                       : exp_by_polynomial;
        return expand(x, compute.op != Op::exp);
      }
      case Op::log: return expand_log(b.at(compute.operands[0]));
      case Op::tanh: return expand_tanh(b.at(compute.operands[0]));
      default: return b.compute(compute, type);
    }
  }

  const Target& target_;
};

}  // namespace

Kernel expand_math(Kernel kernel, const Target& target) {
  return ExpandMath(target).run(std::move(kernel));
}

}  // namespace warpfold::ir
