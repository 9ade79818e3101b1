#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>

// The language's `//`, `%`, `<<` and `>>` on the host. They mean what they do in Python, and what
// they do in NumPy where Python would raise an error or leave 64 bits.
namespace warpfold {

constexpr std::int64_t floor_divide(std::int64_t x, std::int64_t y) {
  if (y == 0) return 0;
  if (y == -1) return static_cast<std::int64_t>(-static_cast<std::uint64_t>(x));
  return x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
}

constexpr std::int64_t modulo(std::int64_t x, std::int64_t y) {
  if (y == 0 || y == -1) return 0;
  return x % y + (x % y != 0 && (x < 0) != (y < 0) ? y : 0);
}

constexpr std::int64_t shift_left(std::int64_t x, std::int64_t count) {
  return count < 0 || count > 63 ? 0 : x << count;
}

constexpr std::int64_t shift_right(std::int64_t x, std::int64_t count) {
  return x >> (count < 0 ? 63 : std::min<std::int64_t>(count, 63));
}

template <std::floating_point Real>
Real modulo(Real x, Real y) {
  const Real rest = std::fmod(x, y);
  if (rest == 0) return std::copysign(Real{0}, y);
  return (rest < 0) != (y < 0) ? rest + y : rest;
}

template <std::floating_point Real>
Real floor_divide(Real x, Real y) {
  if (y == 0) return x / y;
  const Real rest = std::fmod(x, y);
  const Real quotient = std::rint((x - rest) / y) - (rest != 0 && (rest < 0) != (y < 0) ? 1 : 0);
  return quotient == 0 ? std::copysign(Real{0}, x / y) : quotient;
}

// Applies an operator of integers to numbers that are held as doubles. It gives NaN unless both
// are whole and fit an i64.
template <typename Apply>
double on_integers(double x, double y, const Apply& apply) {
  const auto whole = [](double each) {
    return each == std::trunc(each) && std::abs(each) < 0x1p63;
  };
  if (!whole(x) || !whole(y)) return std::nan("");
  return static_cast<double>(apply(static_cast<std::int64_t>(x), static_cast<std::int64_t>(y)));
}

}  // namespace warpfold
