#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

#include "operator/operator.hpp"
#include "problem/elements.hpp"
#include "problem/integer_operators.hpp"

// Running error analysis: arithmetic on true values, each with a bound on how far a correct
// kernel's result may be from it.
namespace warpfold::reference {

template <typename Real>
struct Estimate {
  Real value = 0;
  // Infinite if any result is acceptable, as when it depends on the order of a sum.
  Real error = 0;
};

// How far a kernel's functions may be from the true result, in ulps. The language promises these.
inline constexpr int kErfUlps = 2;
inline constexpr int kSineUlps = 3;  // And the cosine's.
inline constexpr int kPowUlps = 4;

// A call that is not inlined would stop the loop around it from being vectorised.
#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)

inline long double exponential(long double x) { return std::exp(x); }

// The C library's exp cannot be vectorised. This one is the reference for f32 only, so it is
// accurate to 1e-11, and ignores a double's denormals.
inline double exponential(double x) {
  constexpr double kShifter =
      0x1.8p52 + 1023;  // Adding it leaves a biased exponent in the low bits.
  const double shifted = x * std::numbers::log2e + kShifter;
  const double r = x - (shifted - kShifter) * std::numbers::ln2;
  // The Taylor series, in Estrin's order, whose products do not wait for each other.
  const double r2 = r * r;
  const double r4 = r2 * r2;
  const double low = (1 + r) + r2 * (1.0 / 2 + r * (1.0 / 6));
  const double middle = (1.0 / 24 + r * (1.0 / 120)) + r2 * (1.0 / 720 + r * (1.0 / 5040));
  const double series = low + r4 * (middle + r4 * (1.0 / 40320 + r * (1.0 / 362880)));
  const double y = series * std::bit_cast<double>(std::bit_cast<std::uint64_t>(shifted) << 52);
  return x < -700 ? 0 : x > 700 ? std::numeric_limits<double>::infinity() : y;
}

// Evaluates operations as a kernel would in one element type, and propagates the error bounds.
template <typename Real>
class Arithmetic {
 public:
  using Value = Estimate<Real>;
  static constexpr Real kInfinity = std::numeric_limits<Real>::infinity();

  constexpr explicit Arithmetic(DType of)
      : type(of),
        unit(pick(0x1p-11, 0x1p-8, 0x1p-24, 0x1p-53)),
        tiniest(pick(0x1p-24, 0x1p-133, 0x1p-149, 0x1p-1074)),
        largest(pick(65504, 0x1.fep127, 0x1.fffffep127, std::numeric_limits<double>::max())) {}

  // Adds an operation's own rounding, of up to `roundings` half ulps, to the `error` from its
  // operands.
  Value rounded(Real value, Real error, Real roundings = 1) const {
    if (!is_float(type)) return {value, error};
    if (!(error < kInfinity)) return {value, kInfinity};
    const Real size = std::abs(value);
    if (!(size < kInfinity)) return {value, 0};
    if (size == 0 && error == 0) return {value, 0};  // Nothing is rounded in an exact zero.
    error += roundings * (size * unit + tiniest);
    if (size + error <= largest) return {value, error};
    return size - error > largest ? Value{std::copysign(kInfinity, value), 0}
                                  : Value{value, kInfinity};
  }

  Value convert(Value x, DType from) const {
    if (from == type) return x;
    if (type == DType::boolean) {
      return {Real(x.value != 0), Real(may_be_zero(x))};
    }
    if (saturates(type)) return stepped(Operation::cast, x);
    if (is_integer(type)) {
      if (!is_float(from)) return {type == DType::i64 ? x.value : wrap(bits(x.value)), x.error};
      const Real limit = type == DType::i32 ? 0x1p31 : 0x1p63;
      if (!(std::abs(x.value) + x.error < limit)) return {0, kInfinity};
      return {std::trunc(x.value), std::trunc(x.value + x.error) - std::trunc(x.value - x.error)};
    }
    if (x.error > 0) return rounded(x.value, x.error);
    if (type == DType::f16) return {widen_half<DType::f16>(as_half<DType::f16>(x.value)), 0};
    if (type == DType::bf16) return {widen_half<DType::bf16>(as_half<DType::bf16>(x.value)), 0};
    return {nearest(x.value), 0};
  }

  // floor, round, or a cast to this type if it saturates. None of them ever falls.
  Real step(Operation operation, Real x) const {
    if (operation == Operation::floor) return std::floor(x);
    if (operation == Operation::round) return std::rint(x);
    if (is_float8(type)) return widen_float8(type, round_to_float8(type, round_to_odd(x)));
    return std::isnan(x) ? 0 : std::clamp<Real>(std::rint(x), least_of(type), largest_of(type)) + 0;
  }

  // The result is exact unless the operand may lie on either side of a step.
  Value stepped(Operation operation, Value a) const {
    const Real y = step(operation, a.value);
    if (!(a.error < kInfinity)) return {y, kInfinity};
    if (a.error == 0 || !std::isfinite(y)) return {y, 0};
    return {y, std::max(step(operation, a.value + a.error) - y,
                        y - step(operation, a.value - a.error))};
  }

  Value constant(double number) const { return convert({number, 0}, DType::f64); }

  Value unary(Operation operation, Value a) const {
    const Real x = a.value;
    const Real e = a.error;
    switch (operation) {
      case Operation::negate: return {is_float(type) ? -x : wrap(-bits(x)), e};
      case Operation::abs: return {is_float(type) || x >= 0 ? std::abs(x) : wrap(-bits(x)), e};
      case Operation::logical_not: return {Real(x == 0), e};
      case Operation::exp: return e > kSmallError ? wide_exp(a) : narrow_exp(a);
      case Operation::tanh: return rounded(std::tanh(x), e, 8);
      case Operation::floor:
      case Operation::round: return stepped(operation, a);
      case Operation::erf: {
        const Real nearest_zero = std::max<Real>(std::abs(x) - e, 0);
        const Real slope = 2 * std::numbers::inv_sqrtpi * std::exp(-nearest_zero * nearest_zero);
        return rounded(std::erf(x), scaled(e, slope), 2 * kErfUlps);
      }
      case Operation::sin:
      case Operation::cos: {
        const Real y = operation == Operation::sin ? std::sin(x) : std::cos(x);
        const Real slope = std::min<Real>(std::sqrt(1 - y * y + unit) + e, 1);
        return rounded(y, scaled(e, slope), 2 * kSineUlps);
      }
      default: break;
    }
    // The rest have a pole or an edge at 0.
    const Real y = operation == Operation::log    ? std::log(x)
                   : operation == Operation::sqrt ? std::sqrt(x)
                                                  : 1 / std::sqrt(x);
    if (e == 0) return rounded(y, 0, 4);
    if (e >= std::abs(x)) {
      return {y, operation == Operation::sqrt && x >= 0 ? std::sqrt(x + e) : kInfinity};
    }
    const Real relative = e / (std::abs(x) - e);
    return rounded(y, x < 0 ? 0 : relative * (operation == Operation::log ? 1 : y), 4);
  }

  // For an operand whose error is at most this, exp is nearly linear.
  static constexpr Real kSmallError = 0.5;

  Value narrow_exp(Value a) const {
    const Real y = exponential(a.value);
    return rounded_exp(a, y, a.error > 0 && y < kInfinity ? y * a.error * (1 + a.error) : 0);
  }

  Value wide_exp(Value a) const {
    return rounded_exp(a, exponential(a.value), exponential(a.value + a.error));
  }

  Value binary(Operation operation, Value a, Value b) const {
    const Real x = a.value;
    const Real y = b.value;
    const Real both = a.error + b.error;
    const auto decide = [&](bool truth) {
      return Value{Real(truth), Real(both > 0 && !(std::abs(x - y) > both))};
    };
    switch (operation) {
      case Operation::add:
        return is_float(type) ? summed(x + y, both)
                              : Value{is_exact_i64() ? x + y : wrap(bits(x) + bits(y)), both};
      case Operation::subtract:
        return is_float(type) ? summed(x - y, both)
                              : Value{is_exact_i64() ? x - y : wrap(bits(x) - bits(y)), both};
      case Operation::multiply: {
        // An infinity times what may be zero, or of either sign, is NaN or either infinity.
        if ((std::isinf(y) && may_be_zero(a)) || (std::isinf(x) && may_be_zero(b)))
          return {x * y, kInfinity};
        const Real error =
            both == 0 ? 0 : scaled(a.error, y) + scaled(b.error, x) + a.error * b.error;
        return is_float(type) ? rounded(x * y, error)
                              : Value{is_exact_i64() ? x * y + 0 : wrap(bits(x) * bits(y)), error};
      }
      case Operation::divide: {
        if (may_be_zero(b)) return {x / y, kInfinity};
        const Real error = both == 0 || (y == 0 && a.error < std::abs(x))
                               ? 0
                               : (a.error + scaled(b.error, x / y)) / (std::abs(y) - b.error);
        // A kernel may multiply by a reciprocal instead.
        return rounded(x / y, std::isnan(y) && both < kInfinity ? 0 : error, 4);
      }
      case Operation::min: return {std::isnan(x) || x < y ? x : y, std::max(a.error, b.error)};
      case Operation::max: return {std::isnan(x) || x > y ? x : y, std::max(a.error, b.error)};
      case Operation::pow: return power(a, b);
      case Operation::floor_divide:
        return is_float(type) ? real_quotient(a, b) : on_bits(operation, a, b);
      case Operation::modulo:
        return is_float(type) ? real_remainder(a, b) : on_bits(operation, a, b);
      case Operation::shift_left:
      case Operation::shift_right:
      case Operation::bit_and:
      case Operation::bit_or:
      case Operation::bit_xor: return on_bits(operation, a, b);
      case Operation::less: return decide(x < y);
      case Operation::less_equal: return decide(x <= y);
      case Operation::equal: return decide(x == y);
      case Operation::not_equal: return decide(x != y);
      case Operation::logical_and: return {Real(x != 0 && y != 0), Real(both > 0)};
      default: return {Real(x != 0 || y != 0), Real(both > 0)};
    }
  }

  static Value select(Value condition, Value a, Value b) {
    Value chosen = condition.value != 0 ? a : b;
    if (condition.error > 0) {
      const Real gap = std::abs(a.value - b.value);
      chosen.error = std::isnan(gap) ? kInfinity : gap + std::max(a.error, b.error);
    }
    return chosen;
  }

  // Whether i64 values are held in a double, which is right only while they stay under 2^53.
  bool is_exact_i64() const { return std::is_same_v<Real, double> && type == DType::i64; }

  DType type;
  Real unit;     // Half an ulp of 1.
  Real tiniest;  // The smallest denormal.
  Real largest;
  bool any_order = false;  // A kernel may do these operations in another order.
  // The result is rounded to a half, so a kernel may use the approximate exp.
  bool to_half = false;

 private:
  constexpr Real pick(double f16, double bf16, double f32, double f64) const {
    return type == DType::f16 ? f16 : type == DType::bf16 ? bf16 : type == DType::f32 ? f32 : f64;
  }

  Real nearest(Real value) const {
    return type == DType::f32 ? Real(static_cast<float>(value)) : Real(static_cast<double>(value));
  }

  template <DType kHalf>
  static std::uint16_t as_half(Real value) {
    return round_to_half<kHalf>(round_to_odd(value));
  }

  // The approximate exp rounds x log2(e), and flushes denormal results.
  Value rounded_exp(Value a, Real y, Real error) const {
    const bool is_quick = to_half && type == DType::f32 && a.value < 0 && y > 0;
    const Real quick = -2 * a.value * unit * y + (y < 0x1p-125 ? y : 0);
    return rounded(y, is_quick ? error + quick : error, 6);
  }

  Value on_bits(Operation operation, Value a, Value b) const {
    const auto x = static_cast<std::int64_t>(a.value);
    const auto y = static_cast<std::int64_t>(b.value);
    const Real unknown = a.error + b.error > 0 ? kInfinity : 0;
    // Dividing by an exact integer does not make an error larger.
    const Real no_larger = b.error > 0 ? kInfinity : a.error;
    switch (operation) {
      case Operation::floor_divide: return {wrap(floor_divide(x, y)), no_larger};
      case Operation::modulo: return {wrap(modulo(x, y)), unknown};
      case Operation::shift_left: return {wrap(shift_left(x, y)), unknown};
      case Operation::shift_right: return {wrap(shift_right(x, y)), no_larger};
      case Operation::bit_and:
        return {wrap(x & y), b.error == 0 && y >= 0 ? std::min(unknown, b.value) : unknown};
      case Operation::bit_or: return {wrap(x | y), unknown};
      default: return {wrap(x ^ y), unknown};
    }
  }

  Value power(Value a, Value b) const {
    const Real value = std::pow(a.value, b.value);
    if (a.error + b.error == 0) return rounded(value, 0, 2 * kPowUlps);
    if (!(a.error + b.error < kInfinity)) return {value, kInfinity};
    // pow(1, NaN) and pow(NaN, 0) are 1, which rounding may reach or miss.
    if ((std::isnan(b.value) && may_be_zero({a.value - 1, a.error})) ||
        (std::isnan(a.value) && may_be_zero(b)))
      return {value, kInfinity};
    // A negative base gives NaN unless the exponent is whole, and 0 may be a pole.
    const bool whole = b.error == 0 && b.value == std::trunc(b.value);
    if (may_be_zero(a)) {
      if (!whole || b.value < 0) return {value, kInfinity};
      return rounded(value, 2 * std::pow(std::abs(a.value) + a.error, b.value), 2 * kPowUlps);
    }
    if (a.value < 0 && b.error > 0) return {value, kInfinity};
    return rounded(value, spread(a, b, [](Real x, Real y) { return std::pow(x, y); }),
                   2 * kPowUlps);
  }

  // A kernel's quotient is exact while it is well within the integers that its type holds.
  Value real_quotient(Value a, Value b) const {
    const Real value = floor_divide(a.value, b.value);
    const Real error = quotient_error(a, b);
    return std::abs(value) * unit <= 0x1p-5 ? Value{value, error} : rounded(value, error + 1, 8);
  }

  Value real_remainder(Value a, Value b) const {
    const Real value = modulo(a.value, b.value);
    if (a.error + b.error == 0) return summed(value, 0);
    const Real slip = quotient_error(a, b);
    if (slip > 0) return rounded(value, slip < kInfinity ? std::abs(b.value) + b.error : kInfinity);
    return rounded(value, a.error + scaled(b.error, floor_divide(a.value, b.value)));
  }

  // How far the operands' errors can move the floor of their ratio.
  Real quotient_error(Value a, Value b) const {
    if (a.error + b.error == 0) return 0;
    if (may_be_zero(b) || !(a.error + b.error < kInfinity)) return kInfinity;
    return spread(a, b, [](Real x, Real y) { return floor_divide(x, y); });
  }

  // How far the operands' errors can move a function that is monotonic in each.
  static Real spread(Value a, Value b, Real (*function)(Real, Real)) {
    const Real value = function(a.value, b.value);
    Real error = 0;
    // Adding an error of 0 would lose the sign of a zero.
    for (const Real x : {a.value - a.error, a.error == 0 ? a.value : a.value + a.error}) {
      for (const Real y : {b.value - b.error, b.error == 0 ? b.value : b.value + b.error}) {
        const Real corner = function(x, y);
        if (corner == value || (std::isnan(corner) && std::isnan(value))) continue;
        error =
            std::isfinite(corner - value) ? std::max(error, std::abs(corner - value)) : kInfinity;
      }
    }
    return error;
  }

  // An exact sum of exact values stays exact, which keeps ties and comparisons decidable.
  Value summed(Real value, Real error) const {
    const bool sure = !any_order || (value == std::trunc(value) && std::abs(value) * unit <= 1);
    return error == 0 && nearest(value) == value && sure ? Value{value, 0} : rounded(value, error);
  }

  static bool may_be_zero(Value x) { return x.error > 0 && x.error >= std::abs(x.value); }

  // What a factor's error becomes in a product. An infinite or NaN product stays what it is.
  static Real scaled(Real error, Real other) {
    return error == kInfinity ? kInfinity : std::isfinite(other) ? error * std::abs(other) : 0;
  }

  // Integers wrap, as in NumPy.
  static std::uint64_t bits(Real value) { return static_cast<std::int64_t>(value); }
  Real wrap(std::uint64_t value) const {
    return type == DType::i32 ? Real(static_cast<std::int32_t>(value))
                              : Real(static_cast<std::int64_t>(value));
  }
};

#pragma clang attribute pop

}  // namespace warpfold::reference
