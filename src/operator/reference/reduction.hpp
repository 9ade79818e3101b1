#pragma once

#include "base/vectorized.hpp"
#include "operator/reference/strip.hpp"

// The reference for the built-in reducers, with its error bounds.
namespace warpfold::reference {

// Reduces one row, whose values are added in order. The bound holds for any order that a kernel may
// use.
template <typename Real>
class Reduction {
 public:
  using Value = Estimate<Real>;
  static constexpr Real kInfinity = Arithmetic<Real>::kInfinity;

  // `is_centre` is as in nodes.hpp.
  Reduction(Reducer reducer, DType type, bool is_centre = false)
      : reducer_(reducer), arithmetic_(type), is_centre_(is_centre) {
    const Real top = is_float(type) ? kInfinity : type == DType::i32 ? 0x1p31 : 0x1p63;
    if (reducer == Reducer::prod) total_.value = 1;
    if (reducer == Reducer::min) total_.value = top - 1;
    if (reducer == Reducer::max) total_.value = -top;
  }

  // Adds the strip's values from `first` up to `end`.
  void add(const Strip<Real>& strip, int first, int end) {
    vectorized([&] {
      Reduction own = *this;  // A local stays in registers.
      const auto each = [&](const auto& step) __attribute__((always_inline)) {
        for (int i = first; i < end; ++i) [[clang::always_inline]]
          step(strip[i]);
        own.count_ = count_ + (end - first);
        *this = own;
      };
      switch (reducer_) {
        case Reducer::sum:
        case Reducer::mean:
          if (is_float(arithmetic_.type)) return each([&](Value x) { own.add_term(x); });
          return each([&](Value x) { own.add_integer(x); });
        case Reducer::prod: return each([&](Value x) { own.multiply(x); });
        case Reducer::min: return each([&](Value x) { own.combine(Operation::min, x); });
        case Reducer::max: return each([&](Value x) { own.combine(Operation::max, x); });
        case Reducer::argmin: return each([&](Value x) { own.search({-x.value, x.error}); });
        case Reducer::argmax: return each([&](Value x) { own.search(x); });
        case Reducer::custom: return;
      }
    });
  }

  // Makes a new sum or mean stand for terms that were added elsewhere. `magnitude` is the sum of
  // the sizes of the finite ones.
  void add_summed(Value total, Real magnitude, std::int64_t count, std::int64_t repeats) {
    total_ = total;
    abs_sum_ = magnitude;
    count_ = static_cast<Real>(count);
    repeats_ = static_cast<Real>(repeats);
    whole_ = false;
  }

  // Takes in the values of `later`, which follow this one's along the row.
  void append(const Reduction& later) {
    if (later.count_ == 0) return;
    const Real count = count_;
    if (finds_position(reducer_)) {
      search(later.total_);
      if (position_ == count) position_ += later.position_;
      runner_up_ = std::max(runner_up_, later.runner_up_);
      largest_error_ = std::max(largest_error_, later.largest_error_);
    } else if (reducer_ == Reducer::prod) {
      combine(Operation::multiply, later.total_);
    } else if (reducer_ == Reducer::min || reducer_ == Reducer::max) {
      combine(reducer_ == Reducer::min ? Operation::min : Operation::max, later.total_);
    } else if (is_float(arithmetic_.type)) {
      total_ = {total_.value + later.total_.value, total_.error + later.total_.error};
    } else {
      combine(Operation::add, later.total_);
    }
    count_ = count + later.count_;
    abs_sum_ += later.abs_sum_;
    repeats_ += later.repeats_;
    whole_ = whole_ && later.whole_;
    least_ = std::min(least_, later.least_);
    most_ = std::max(most_, later.most_);
    growth_ *= later.growth_;
    decay_ *= later.decay_;
  }

  Value result() const {
    if (finds_position(reducer_)) {
      const bool contested =
          largest_error_ > 0 && count_ > 1 && !(total_.value - runner_up_ > 2 * largest_error_);
      return {position_, contested ? count_ : 0};
    }
    if (arithmetic_.is_exact_i64() &&
        !(std::max(abs_sum_, std::abs(total_.value)) < kExactInDouble)) {
      throw NeedsLongDouble();
    }
    if (!is_float(arithmetic_.type) || reducer_ == Reducer::min || reducer_ == Reducer::max) {
      return total_;
    }
    if (reducer_ == Reducer::prod) {
      const bool order_matters = growth_ > arithmetic_.largest || decay_ * arithmetic_.largest < 4;
      return order_matters ? Value{total_.value, kInfinity} : total_;
    }
    const bool is_constant = least_ == most_ && !std::isnan(total_.value);
    if (is_constant && is_centre_ && total_.error == 0) return {most_, 0};
    // Rounding errors are independent, so their sum grows as the square root of their count. The
    // worst case grows as the count, and would hide a dropped element in a long row. But equal
    // terms all round the same way, both within a kernel's chunks of 64 and in the sum of those
    // chunks.
    const Real equal = is_constant ? count_ : repeats_ + 1;
    const Real growth =
        std::max(4 + std::sqrt(count_), std::min<Real>(equal, 128) / 2 + equal / 128);
    const bool exact = whole_ && total_.error == 0 && abs_sum_ * arithmetic_.unit <= 1;
    Value sum = total_;
    if (!exact) {
      sum = arithmetic_.rounded(sum.value, sum.error + growth * arithmetic_.unit * abs_sum_);
    }
    if (abs_sum_ > arithmetic_.largest) sum.error = kInfinity;
    return reducer_ == Reducer::mean ? arithmetic_.binary(Operation::divide, sum, {count_, 0})
                                     : sum;
  }

 private:
  [[gnu::always_inline]] void combine(Operation operation, Value x) {
    total_ = arithmetic_.binary(operation, total_, x);
  }

  [[gnu::always_inline]] void add_term(Value x) {
    total_ = {total_.value + x.value, total_.error + x.error};
    abs_sum_ += std::abs(x.value) < kInfinity ? std::abs(x.value) : 0;
    repeats_ += x.value == last_ && x.value != 0 ? 1 : 0;
    last_ = x.value;
    whole_ &= x.value == std::trunc(x.value);
    least_ = std::min(least_, x.value);
    most_ = std::max(most_, x.value);
  }

  [[gnu::always_inline]] void add_integer(Value x) {
    combine(Operation::add, x);
    abs_sum_ += std::abs(x.value);
  }

  [[gnu::always_inline]] void multiply(Value x) {
    combine(Operation::multiply, x);
    if (is_float(arithmetic_.type) && std::isfinite(x.value) && x.value != 0) {
      (std::abs(x.value) > 1 ? growth_ : decay_) *= std::abs(x.value);
    }
  }

  [[gnu::always_inline]] void search(Value x) {
    largest_error_ = std::max(largest_error_, x.error);
    if (count_ == 0 || (!std::isnan(total_.value) && !(x.value <= total_.value))) {
      if (count_ > 0) runner_up_ = total_.value;
      total_ = x;
      position_ = count_;
    } else {
      runner_up_ = std::max(runner_up_, x.value);
    }
    count_ += 1;
  }

  Reducer reducer_;
  Arithmetic<Real> arithmetic_;
  bool is_centre_;
  Value total_;
  Real least_ = kInfinity;  // The least and the largest of a sum's terms.
  Real most_ = -kInfinity;
  Real count_ = 0;
  Real last_ = 0;
  Real repeats_ = 0;   // How many terms equal the one before, and are not 0.
  Real abs_sum_ = 0;   // The sum of the terms' magnitudes.
  bool whole_ = true;  // Whether all terms are integers, so that the sum may be exact.
  Real growth_ = 1;    // The product of the magnitudes above 1, to detect overflow in some order.
  Real decay_ = 1;     // The same for those below 1, and underflow.
  Real position_ = 0;
  Real runner_up_ = -kInfinity;
  Real largest_error_ = 0;  // The largest error of any term of an argmin or argmax.
};

}  // namespace warpfold::reference
