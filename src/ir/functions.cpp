#include "ir/functions.hpp"

#include <numbers>

#include "ir/float_format.hpp"

namespace warpfold::ir {
namespace {

bool is_single(Expr x) { return x.type().element == DType::f32; }
Expr magnitude(Expr x) { return unary(Op::abs, x); }
Expr nearest_whole(Expr x) { return unary(Op::round, x); }

// `size` must not be negative.
Expr with_sign_of(Expr x, Expr size) {
  Builder& b = *x.builder;
  const DType bits = format_of(x).bits;
  const Expr sign = b.reinterpret(x, bits) ^ b.reinterpret(magnitude(x), bits);
  return b.reinterpret(b.reinterpret(size, bits) | sign, x.type().element);
}

Expr any_lane(Expr condition) {
  Builder& b = *condition.builder;
  while (condition.lanes() % 2 == 0) {
    const int half = condition.lanes() / 2;
    condition = b.extract(condition, 0, half) | b.extract(condition, half, half);
  }
  Expr any = b.truth(false);
  for (int lane = 0; lane < condition.lanes(); ++lane) any = any | b.extract(condition, lane);
  return any;
}

void repeat(Builder& b, std::int64_t times, const std::function<void(Expr)>& body) {
  b.loop(b.integer(DType::i32, 0), b.integer(DType::i32, times), 1, body);
}

// A number as the sum of two floats, for twice the precision.
struct Pair {
  Expr high;
  Expr low;
};

Pair exact_sum(Expr x, Expr y) {
  const Expr sum = x + y;
  const Expr added = sum - x;
  return {sum, (x - (sum - added)) + (y - added)};
}

Pair exact_product(Expr x, Expr y) {
  const Expr product = x * y;
  return {product, fma(x, y, -product)};
}

Pair plus(Pair x, Pair y) {
  const Pair sum = exact_sum(x.high, y.high);
  return {sum.high, sum.low + (x.low + y.low)};
}

Pair times(Pair x, Pair y) {
  const Pair product = exact_product(x.high, y.high);
  return {product.high, fma(x.high, y.low, fma(x.low, y.high, product.low))};
}

// pi / 2, as a sum of three floats.
std::vector<double> half_pi(Expr like) {
  if (is_single(like)) return {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50};
  return {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110};
}

// The binary digits of 2 / pi, in groups that each fill a float.
std::vector<std::int64_t> two_over_pi(Expr like) {
  if (is_single(like))
    return {0xa2f983, 0x6e4e44, 0x1529fc, 0x2757d1, 0xf534dd, 0xc0db62, 0x95993c, 0x439041};
  return {0x145f306dc9c882, 0x14a7f09d5f47d4, 0x1a6ee06db14acc, 0x13c439041fe516, 0x757bd778ac36e,
          0x91b8e909374b8,  0x324977504e8c,   0x121cfe1deb1cb1, 0x534e7dd1046be,  0x14baed1213a671,
          0x18135a2fbf209c, 0x191d639835339f, 0x93908bf177bf2,  0xa0ec7fe25fff7,  0x102cc07f79788c,
          0xb5a0a6d1f6d36,  0xfd9e4f96136e9,  0x1d18fd9a797fa8, 0x16ba93dd63f5f2, 0x1f17b3d0739f78,
          0x14a525d4d7f6bf, 0xc47e357421580};
}

// An angle as `quarters` right angles and a `rest` of about pi / 4 at most. Only the last two bits
// of `quarters` count, which is a whole number.
struct Angle {
  Expr quarters;
  Expr rest;
};

// Payne and Hanek's reduction, in floating point. x is multiplied exactly by each group of digits
// of 2 / pi, and whole turns are dropped from each product before it joins the sum.
Angle reduce_large_angle(Expr x) {
  Builder& b = *x.builder;
  const std::vector<std::int64_t> groups = two_over_pi(x);
  const double group_scale = std::ldexp(1.0, -format_of(x).fraction - 1);
  const Expr zero = b.broadcast(x.like(0), x.lanes());
  const Expr scaled = b.declare(x);
  const Expr quarters = b.declare(zero);
  const Expr high = b.declare(zero);
  const Expr low = b.declare(zero);
  repeat(b, std::ssize(groups), [&](Expr number) {
    Expr digits = x.like(0);
    for (int k = 0; k < std::ssize(groups); ++k)
      digits =
          select(equal(number, k), x.like(static_cast<double>(groups[k]) * group_scale), digits);
    const Expr factor = b.read(scaled);
    const Pair product = exact_product(factor, digits);
    Expr whole = b.read(quarters);
    Pair sum{b.read(high), b.read(low)};
    for (const Expr part : {product.high, product.low}) {
      const Pair added = exact_sum(sum.high, part - nearest_whole(part * 0.25) * 4);
      const Expr carried = nearest_whole(added.high);
      whole = whole + carried;
      sum = exact_sum(added.high - carried, added.low + sum.low);
    }
    b.assign(scaled, factor * group_scale);
    b.assign(quarters, whole);
    b.assign(high, sum.high);
    b.assign(low, sum.low);
  });
  const std::vector<double> parts = half_pi(x);
  const Pair rest = times({b.read(high), b.read(low)}, {x.like(parts[0]), x.like(parts[1])});
  return {b.read(quarters), rest.high + rest.low};
}

// Cody and Waite's reduction serves up to a limit. Few arguments are beyond it, so they get a
// branch.
Angle reduce_angle(Expr x) {
  Builder& b = *x.builder;
  Angle quick{nearest_whole(x * (2 / std::numbers::pi)), x};
  for (const double part : half_pi(x)) quick.rest = fma(quick.quarters, x.like(-part), quick.rest);
  const Expr large = x.like(is_single(x) ? 0x1p21 : 0x1p40) < magnitude(x);
  const Expr quarters = b.declare(quick.quarters);
  const Expr rest = b.declare(quick.rest);
  b.when(any_lane(large), [&] {
    const Angle exact = reduce_large_angle(x);
    b.assign(quarters, select(large, exact.quarters, quick.quarters));
    b.assign(rest, select(large, exact.rest, quick.rest));
  });
  return {b.read(quarters), b.read(rest)};
}

// The Taylor coefficients of the sine or the cosine, for every second degree from `first` to
// `last`.
std::vector<double> sine_series(int first, int last) {
  std::vector<double> coefficients;
  double factorial = 1;
  for (int k = 1; k <= last; ++k) {
    factorial *= k;
    if (k >= first && (k - first) % 2 == 0)
      coefficients.push_back((k / 2 % 2 == 0 ? 1 : -1) / factorial);
  }
  return coefficients;
}

// The sine of x plus `ahead` right angles.
Expr sine(Expr x, int ahead) {
  const Format format = format_of(x);
  const auto [quarters, r] = reduce_angle(x);
  const Expr square = r * r;
  const int degree = is_single(x) ? 10 : 17;
  const Expr odd = fma(r * square, polynomial(square, sine_series(3, degree)), r);
  const Expr even = fma(square, polynomial(square, sine_series(2, degree)), x.like(1));
  const Expr quadrant =
      x.builder->reinterpret(quarters + (std::ldexp(1.5, format.fraction) + ahead), format.bits);
  const Expr size = select(equal(quadrant & 1, 0), odd, even);
  return select(equal(quadrant & 2, 0), size, -size);
}

// Of a positive, finite x, with some 12 bits more than one float holds.
Pair precise_log(Expr x) {
  const Format format = format_of(x);
  const auto [k, f] = split_for_log(x);
  // log(1 + f) = 2 atanh(s) = 2 s + s^3 (2/3 + 2/5 s^2 + ...), where s = f / (2 + f).
  const Expr divisor = f + 2;
  const Expr quotient = f / divisor;
  const Expr residue = fma(-quotient, f - (divisor - 2), fma(-quotient, divisor, f));
  const Pair s{quotient, residue / divisor};
  const Pair square = times(s, s);
  std::vector<double> series;
  for (int term = 2; term <= format.log_terms + 1; ++term) series.push_back(2.0 / (2 * term + 1));
  const double two_thirds_low = is_single(x) ? -0x1p-24 / 3 : 0x1p-53 / 3;
  const Pair factor = exact_sum(
      x.like(2.0 / 3), fma(square.high, polynomial(square.high, series), x.like(two_thirds_low)));
  const Pair fraction = plus({s.high * 2, s.low * 2}, times(times(square, s), factor));
  const Pair whole =
      plus({k * format.ln2_high, x.like(0)}, exact_product(k, x.like(format.ln2_low)));
  const Pair sum = plus(whole, fraction);
  return exact_sum(sum.high, sum.low);
}

// x less the multiple of y that is nearest to it. Exact if their ratio is well within a float.
Expr nearest_rest(Expr x, Expr y) {
  const Expr quotient = nearest_whole(x / y);
  return select(equal(quotient, 0), x, fma(-quotient, y, x));
}

// The same for any ratio. A large one is first brought down by multiples of y times powers of two.
Expr exact_rest(Expr x, Expr y) {
  Builder& b = *x.builder;
  const Format format = format_of(x);
  const DType real = x.type().element;
  const int step = format.fraction - 4;
  const Expr divisor = magnitude(y);
  const Expr rest = b.declare(b.broadcast(x, std::max(x.lanes(), y.lanes())));
  b.when(any_lane(divisor * std::ldexp(1.0, step) < magnitude(x)), [&] {
    const double least_normal = std::ldexp(1.0, 1 - format.bias);
    const Expr mask = b.integer(format.bits, (std::int64_t{1} << format.fraction) - 1);
    const Expr normal =
        select(divisor < least_normal, divisor * std::ldexp(1.0, format.fraction), divisor);
    const Expr fraction = b.reinterpret(normal, format.bits) & mask;
    repeat(b, (2 * format.bias + format.fraction) / (step - 1) + 1, [&](Expr) {
      const Expr left = b.read(rest);
      const Expr exponent = b.reinterpret(max(magnitude(left), least_normal), format.bits) & ~mask;
      const Expr multiple = b.reinterpret(exponent | fraction, real) * std::ldexp(1.0, -step);
      b.assign(rest, nearest_rest(left, max(multiple, divisor)));
    });
  });
  return select(equal(y, 0), x.like(std::numeric_limits<double>::quiet_NaN()),
                nearest_rest(b.read(rest), y));
}

Expr signs_differ(Expr x, Expr y) {
  const Expr zero = x.like(0);
  return ((x < zero) & (zero < y)) | ((zero < x) & (y < zero));
}

}  // namespace

// Both polynomials are least-squares fits, weighted by their effect on the result.
Expr erf(Expr x) {
  // erf(x) / x - 1, in x^2, up to x = 1.
  static const std::vector<double> near_single = {0x1.06eba8p-3,  -0x1.81274p-2, 0x1.ce2d5p-4,
                                                  -0x1.b7fe98p-6, 0x1.542e42p-8, -0x1.a50c2p-11,
                                                  0x1.4c363p-14};
  static const std::vector<double> near_double = {
      0x1.06eba8214db69p-3,  -0x1.812746b0379fdp-2,  0x1.ce2f21a04362dp-4,  -0x1.b82ce312abee2p-6,
      0x1.565bcd12989bep-8,  -0x1.c02db49aed3a5p-11, 0x1.f9a33534e642dp-14, -0x1.f4d3333b51dbbp-17,
      0x1.b9ee916551238p-20, -0x1.5f98040948bbp-23,  0x1.fc7731bc131dp-27,  -0x1.467438b04de33p-30,
      0x1.296a2064d3079p-34};
  // log(1 - erf(x)), in x - 1, from there until erf rounds to 1.
  static const std::vector<double> far_single = {-0x1.d97fcp+0, -0x1.51c96ep+1, -0x1.afba8ap-1,
                                                 -0x1.50384p-5, 0x1.284ccep-7,  -0x1.2f0a54p-10};
  static const std::vector<double> far_double = {
      -0x1.d97fbf27aa2a1p+0,  -0x1.51c9b0006c226p+1, -0x1.afabc11a2aab3p-1,  -0x1.5477f099f6175p-5,
      0x1.48c9d3863f531p-7,   -0x1.033f5a7625c64p-9, 0x1.f1b0589786c4fp-13,  0x1.b92d529778143p-16,
      -0x1.c8529c8f53563p-16, 0x1.448642dd431fdp-17, -0x1.1e323a1ea6c47p-19, 0x1.b8aaa37420bd2p-23,
      0x1.f025fcac0882p-25,   -0x1.1de1c02845b7p-25, 0x1.23979495c4cap-27,   -0x1.68ea44fac71p-30,
      0x1.04eda0afc3005p-33,  -0x1.5410935c8b158p-38};
  const bool single = is_single(x);
  const Expr size = magnitude(x);
  const Expr near = fma(size, polynomial(x * x, single ? near_single : near_double), size);
  const Expr beyond = min(size, single ? 4 : 6) - 1;
  const Expr far =
      x.like(1) - unary(Op::exp_nonpositive, polynomial(beyond, single ? far_single : far_double));
  return with_sign_of(x, select(size < 1, near, far));
}

Expr sin(Expr x) { return select(equal(x, 0), x, sine(x, 0)); }

Expr cos(Expr x) { return sine(x, 1); }

// exp(y log |x|). The exponent's rounding error would be magnified, so it is carried beside it.
Expr pow(Expr x, Expr y) {
  const Format format = format_of(x);
  const Expr size = magnitude(x);
  Pair logarithm = precise_log(size);
  logarithm.high =
      select(equal(size, 0), x.like(-kInfinity), select(size < kInfinity, logarithm.high, size));
  const Pair product = exact_product(logarithm.high, y);
  // A little is held back, or exp could overflow where the corrected result does not.
  const Expr held =
      select(x.like(64) < product.high, x.like(std::ldexp(1.0, 10 - format.fraction)), x.like(0));
  const Expr rough = unary(Op::exp, product.high - held);
  const Expr correction = fma(logarithm.low, y, product.low) + held;
  Expr result =
      select((x.like(0) < rough) & (rough < kInfinity), fma(rough, correction, rough), rough);
  result = select(equal(y, 0) | equal(size, 1), x.like(1), result);

  const Expr whole = equal(nearest_whole(y), y);
  const Expr odd = whole & ~equal(nearest_whole(y * 0.5), y * 0.5);
  result = select(odd & (x.builder->reinterpret(x, format.bits) < 0), -result, result);
  return select((x < 0) & (size < kInfinity) & ~whole,
                x.like(std::numeric_limits<double>::quiet_NaN()), result);
}

Expr real_floor_divide(Expr x, Expr y) {
  const Expr rest = exact_rest(x, y);
  const Expr ratio = x / y;
  const Expr quotient =
      nearest_whole(ratio - rest / y) - select(signs_differ(rest, y), x.like(1), x.like(0));
  return select(equal(y, 0), ratio, select(equal(quotient, 0), ratio * 0, quotient));
}

Expr real_modulo(Expr x, Expr y) {
  const Expr rest = exact_rest(x, y);
  return select(equal(rest, 0), select(y < 0, x.like(-0.0), x.like(0)),
                select(signs_differ(rest, y), rest + y, rest));
}

}  // namespace warpfold::ir
