#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "operator/operator.hpp"

// Arithmetic on true values, each with a bound on how far a right kernel may be from it.
namespace warpfold {

template <typename Real>
struct Estimate {
  Real value = 0;
  Real error = 0;  // Infinite where any result is right, as when the order of a sum decides it.
};

// The arithmetic of one element type.
template <typename Real>
class Arithmetic {
 public:
  using Value = Estimate<Real>;
  static constexpr Real kInfinity = std::numeric_limits<Real>::infinity();

  explicit Arithmetic(DType of)
      : type(of),
        unit(pick(0x1p-11, 0x1p-8, 0x1p-24, 0x1p-53)),
        tiniest(pick(0x1p-24, 0x1p-133, 0x1p-149, 0x1p-1074)),
        largest(pick(65504, 0x1.fep127, 0x1.fffffep127, std::numeric_limits<double>::max())) {}

  // The result of a step that may be off by `roundings` half ulps, beside the `error` passed on.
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
    if (is_integer(type)) {
      if (!is_float(from)) return {wrap(bits(x.value)), x.error};
      const Real limit = type == DType::i32 ? 0x1p31 : 0x1p63;
      if (!(std::abs(x.value) + x.error < limit)) return {0, kInfinity};
      return {std::trunc(x.value), std::trunc(x.value + x.error) - std::trunc(x.value - x.error)};
    }
    if (x.error > 0) return rounded(x.value, x.error);
    std::byte stored[8];
    write_element(type, stored, x.value);
    return {read_element<Real>(type, stored), 0};
  }

  Value constant(double number) const { return convert({number, 0}, DType::f64); }

  Value unary(Operation operation, Value a) const {
    const Real x = a.value;
    const Real e = a.error;
    switch (operation) {
      case Operation::negate: return {is_float(type) ? -x : wrap(-bits(x)), e};
      case Operation::abs: return {is_float(type) || x >= 0 ? std::abs(x) : wrap(-bits(x)), e};
      case Operation::logical_not: return {Real(x == 0), e};
      case Operation::exp: {
        const Real y = std::exp(x);
        if (e > 0.5) return rounded(y, std::exp(x + e), 6);
        return rounded(y, e > 0 && y < kInfinity ? y * e * (1 + e) : 0, 6);
      }
      case Operation::tanh: return rounded(std::tanh(x), e, 8);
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

  Value binary(Operation operation, Value a, Value b) const {
    const Real x = a.value;
    const Real y = b.value;
    const Real both = a.error + b.error;
    const auto decide = [&](bool truth) {
      return Value{Real(truth), Real(both > 0 && !(std::abs(x - y) > both))};
    };
    switch (operation) {
      case Operation::add:
        return is_float(type) ? summed(x + y, both) : Value{wrap(bits(x) + bits(y)), both};
      case Operation::subtract:
        return is_float(type) ? summed(x - y, both) : Value{wrap(bits(x) - bits(y)), both};
      case Operation::multiply: {
        // An infinity times what may be zero, or of either sign, is NaN or either infinity.
        if ((std::isinf(y) && may_be_zero(a)) || (std::isinf(x) && may_be_zero(b)))
          return {x * y, kInfinity};
        const Real error =
            both == 0 ? 0 : scaled(a.error, y) + scaled(b.error, x) + a.error * b.error;
        return is_float(type) ? rounded(x * y, error) : Value{wrap(bits(x) * bits(y)), error};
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

  DType type;
  Real unit;  // Half an ulp of 1.
  Real tiniest;
  Real largest;
  bool any_order = false;  // The steps are one order of several that a kernel may take.

 private:
  Real pick(double f16, double bf16, double f32, double f64) const {
    return type == DType::f16 ? f16 : type == DType::bf16 ? bf16 : type == DType::f32 ? f32 : f64;
  }

  // An exact sum of exact values stays exact, which keeps ties and comparisons decidable.
  Value summed(Real value, Real error) const {
    const Real nearest =
        type == DType::f32 ? Real(static_cast<float>(value)) : Real(static_cast<double>(value));
    const bool sure = !any_order || (value == std::trunc(value) && std::abs(value) * unit <= 1);
    return error == 0 && nearest == value && sure ? Value{value, 0} : rounded(value, error);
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

// One reduction, fed its values in order. The bound holds for any order that a kernel may take.
template <typename Real>
class Reduction {
 public:
  using Value = Estimate<Real>;
  static constexpr Real kInfinity = Arithmetic<Real>::kInfinity;

  Reduction(Reducer reducer, DType type) : reducer_(reducer), arithmetic_(type) {
    const Real top = is_float(type) ? kInfinity : type == DType::i32 ? 0x1p31 : 0x1p63;
    if (reducer == Reducer::prod) total_.value = 1;
    if (reducer == Reducer::min) total_.value = top - 1;
    if (reducer == Reducer::max) total_.value = -top;
  }

  void add(Value x) {
    const bool real = is_float(arithmetic_.type);
    switch (reducer_) {
      case Reducer::sum:
      case Reducer::mean:
        if (!real) {
          total_ = arithmetic_.binary(Operation::add, total_, x);
          break;
        }
        total_ = {total_.value + x.value, total_.error + x.error};
        mass_ += std::isfinite(x.value) ? std::abs(x.value) : 0;
        whole_ = whole_ && x.value == std::trunc(x.value);
        break;
      case Reducer::prod:
        total_ = arithmetic_.binary(Operation::multiply, total_, x);
        if (real && std::isfinite(x.value) && x.value != 0) {
          (std::abs(x.value) > 1 ? growth_ : decay_) *= std::abs(x.value);
        }
        break;
      case Reducer::min: total_ = arithmetic_.binary(Operation::min, total_, x); break;
      case Reducer::max: total_ = arithmetic_.binary(Operation::max, total_, x); break;
      case Reducer::argmin: search({-x.value, x.error}); break;
      case Reducer::argmax: search(x); break;
      case Reducer::custom: break;
    }
    count_ += 1;
  }

  Value result() const {
    if (finds_position(reducer_)) {
      const bool contested =
          inexact_ > 0 && count_ > 1 && !(total_.value - runner_up_ > 2 * inexact_);
      return {position_, contested ? count_ : 0};
    }
    if (!is_float(arithmetic_.type) || reducer_ == Reducer::min || reducer_ == Reducer::max) {
      return total_;
    }
    if (reducer_ == Reducer::prod) {
      const bool order_matters = growth_ > arithmetic_.largest || decay_ * arithmetic_.largest < 4;
      return order_matters ? Value{total_.value, kInfinity} : total_;
    }
    // Roundings are independent, so their sum grows as the root of their count. The worst case
    // grows as the count, and would hide a dropped element in a long row.
    const bool exact = whole_ && total_.error == 0 && mass_ * arithmetic_.unit <= 1;
    Value sum = total_;
    if (!exact) {
      sum = arithmetic_.rounded(sum.value,
                                sum.error + (4 + std::sqrt(count_)) * arithmetic_.unit * mass_);
    }
    if (mass_ > arithmetic_.largest) sum.error = kInfinity;
    return reducer_ == Reducer::mean ? arithmetic_.binary(Operation::divide, sum, {count_, 0})
                                     : sum;
  }

 private:
  void search(Value x) {
    inexact_ = std::max(inexact_, x.error);
    if (count_ == 0 || (!std::isnan(total_.value) && !(x.value <= total_.value))) {
      if (count_ > 0) runner_up_ = total_.value;
      total_ = x;
      position_ = count_;
    } else {
      runner_up_ = std::max(runner_up_, x.value);
    }
  }

  Reducer reducer_;
  Arithmetic<Real> arithmetic_;
  Value total_;
  Real count_ = 0;
  Real mass_ = 0;
  bool whole_ = true;
  Real growth_ = 1;
  Real decay_ = 1;
  Real position_ = 0;
  Real runner_up_ = -kInfinity;
  Real inexact_ = 0;
};

}  // namespace warpfold
