#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "problem/dtype.hpp"

// Reads and writes elements whose type is a template argument, so that a loop over many of them has
// no switch inside. dtype.hpp has the versions that take the type at run time.
namespace warpfold {

template <DType kType>
using DTypeConstant = std::integral_constant<DType, kType>;

// Calls `use` with the type as a DTypeConstant.
template <typename Use>
decltype(auto) with_dtype(DType type, const Use& use) {
  switch (type) {
    case DType::f16: return use(DTypeConstant<DType::f16>());
    case DType::bf16: return use(DTypeConstant<DType::bf16>());
    case DType::f32: return use(DTypeConstant<DType::f32>());
    case DType::f64: return use(DTypeConstant<DType::f64>());
    case DType::i32: return use(DTypeConstant<DType::i32>());
    case DType::i64: return use(DTypeConstant<DType::i64>());
    case DType::i8: return use(DTypeConstant<DType::i8>());
    case DType::u8: return use(DTypeConstant<DType::u8>());
    case DType::f8e4m3: return use(DTypeConstant<DType::f8e4m3>());
    case DType::f8e5m2: return use(DTypeConstant<DType::f8e5m2>());
    case DType::boolean: break;
  }
  return use(DTypeConstant<DType::boolean>());
}

template <typename T>
T load_bytes(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

template <typename T>
void store_bytes(std::byte* at, T value) {
  std::memcpy(at, &value, sizeof value);
}

template <DType kHalf>
float widen_half(std::uint16_t bits) {
  if (kHalf == DType::bf16) return std::bit_cast<float>(std::uint32_t{bits} << 16);
  const std::uint32_t magnitude = bits & 0x7fffU;
  const float value = magnitude < 0x0400
                          ? static_cast<float>(static_cast<std::int32_t>(magnitude)) * 0x1p-24F
                          : std::bit_cast<float>((magnitude << 13) +
                                                 (magnitude < 0x7c00 ? 112U << 23 : 224U << 23));
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) | (bits & 0x8000U) << 16);
}

template <DType kHalf>
std::uint16_t round_to_half(float value) {
  const auto shift_to_nearest_even = [](std::uint32_t bits, int shift) {
    return (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift;
  };
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if (std::isnan(value)) return 0x7fff;
  if (kHalf == DType::bf16) return shift_to_nearest_even(bits, 16);
  const std::uint32_t sign = (bits >> 16) & 0x8000;
  const float magnitude = std::abs(value);
  if (magnitude >= 65520) return sign | 0x7c00;
  // Adding 0.5 leaves the last place worth 2^-24, so the hardware does the rounding.
  if (magnitude < 0x1p-14F) return sign | (std::bit_cast<std::uint32_t>(magnitude + 0.5F) & 0x7ff);
  return sign | shift_to_nearest_even((bits & 0x7fffffff) - (112U << 23), 13);
}

inline float widen_float8(DType type, std::uint8_t bits) {
  if (type == DType::f8e5m2) return widen_half<DType::f16>(bits << 8);
  if ((bits & 0x7f) == 0x7f) return std::numeric_limits<float>::quiet_NaN();
  return widen_half<DType::f16>((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256;
}

// Rounds to nearest even, and saturates.
inline std::uint8_t round_to_float8(DType type, float value) {
  const int sign = std::signbit(value) ? 0x80 : 0;
  if (std::isnan(value)) return sign | 0x7f;
  const float magnitude = std::min(std::abs(value), static_cast<float>(largest_of(type)));
  const int least_exponent = 1 - exponent_bias(type);
  const int exponent = std::max(std::ilogb(magnitude), least_exponent);
  // With the leading bit, which adds 1 to the exponent of a normal number.
  const float steps = std::rint(std::ldexp(magnitude, fraction_bits(type) - exponent));
  return sign | (((exponent - least_exponent) << fraction_bits(type)) + static_cast<int>(steps));
}

// Rounds to a float, choosing the neighbour whose last bit is set if the value is inexact. Rounding
// that to a narrower float gives the same result as rounding the value directly.
template <typename Real>
float round_to_odd(Real value) {
  const auto nearest = static_cast<float>(value);
  const auto bits = std::bit_cast<std::uint32_t>(nearest);
  const bool above = std::abs(nearest) > std::abs(value);
  const bool below = std::abs(nearest) < std::abs(value);
  return std::bit_cast<float>((bits - above) | (above || below));
}

template <typename Integer, typename Real>
Integer saturate(Real value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) return 0;
  if (value >= static_cast<Real>(Limits::max())) return Limits::max();
  return value <= static_cast<Real>(Limits::min()) ? Limits::min() : static_cast<Integer>(value);
}

template <DType kType, typename Real>
Real read_element(const std::byte* at) {
  if constexpr (is_half(kType)) return widen_half<kType>(load_bytes<std::uint16_t>(at));
  if (is_float8(kType)) return widen_float8(kType, load_bytes<std::uint8_t>(at));
  if (kType == DType::i8) return load_bytes<std::int8_t>(at);
  if (kType == DType::u8) return load_bytes<std::uint8_t>(at);
  if (kType == DType::f32) return load_bytes<float>(at);
  if (kType == DType::f64) return load_bytes<double>(at);
  if (kType == DType::i32) return load_bytes<std::int32_t>(at);
  if (kType == DType::i64) return static_cast<Real>(load_bytes<std::int64_t>(at));
  return *at == std::byte{0} ? 0 : 1;
}

template <DType kType, typename Real>
void write_element(std::byte* at, Real value) {
  if constexpr (is_half(kType)) store_bytes(at, round_to_half<kType>(round_to_odd(value)));
  if (kType == DType::f8e5m2 && std::isinf(value)) {
    store_bytes<std::uint8_t>(at, value < 0 ? 0xfc : 0x7c);
  } else if (is_float8(kType)) {
    store_bytes(at, round_to_float8(kType, round_to_odd(value)));
  }
  if (kType == DType::i8) store_bytes(at, saturate<std::int8_t>(std::rint(value)));
  if (kType == DType::u8) store_bytes(at, saturate<std::uint8_t>(std::rint(value)));
  if (kType == DType::f32) store_bytes(at, static_cast<float>(value));
  if (kType == DType::f64) store_bytes(at, static_cast<double>(value));
  if (kType == DType::i32) store_bytes(at, saturate<std::int32_t>(value));
  if (kType == DType::i64) store_bytes(at, saturate<std::int64_t>(value));
  if (kType == DType::boolean) *at = static_cast<std::byte>(value != 0);
}

}  // namespace warpfold
