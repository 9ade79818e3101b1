#include "problem/dtype.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <cmath>
#include <cstring>
#include <limits>
#include <string>

namespace warpfold {
namespace {

// In the order of DType; the first spelling is ours.
constexpr std::array<std::array<std::string_view, 4>, 7> kSpellings = {{
    {"f16", "float16", "fp16", "half"},
    {"bf16", "bfloat16"},
    {"f32", "float32", "fp32", "float"},
    {"f64", "float64", "fp64", "double"},
    {"i32", "int32"},
    {"i64", "int64"},
    {"bool"},
}};

template <typename T>
T load(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

template <typename T>
void store(std::byte* at, T value) {
  std::memcpy(at, &value, sizeof value);
}

template <typename Integer, typename Real>
Integer saturate(Real value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) return 0;
  if (value >= static_cast<Real>(Limits::max())) return Limits::max();
  return value <= static_cast<Real>(Limits::min()) ? Limits::min() : static_cast<Integer>(value);
}

std::uint32_t shift_to_nearest_even(std::uint32_t bits, int shift) {
  return (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift;
}

}  // namespace

std::string_view name(DType type) { return kSpellings[static_cast<std::size_t>(type)][0]; }

std::optional<DType> find_dtype(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  for (std::size_t i = 0; i < kSpellings.size() && !lower.empty(); ++i) {
    if (std::ranges::count(kSpellings[i], lower) > 0) return static_cast<DType>(i);
  }
  return std::nullopt;
}

float from_half(DType type, std::uint16_t bits) {
  if (type == DType::bf16) return std::bit_cast<float>(std::uint32_t{bits} << 16);
  const std::uint32_t magnitude = bits & 0x7fffU;
  float value = 0;
  if (magnitude < 0x0400) {
    value = static_cast<float>(magnitude) * 0x1p-24F;
  } else {
    value =
        std::bit_cast<float>((magnitude << 13) + (magnitude < 0x7c00 ? 112U << 23 : 224U << 23));
  }
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) | (bits & 0x8000U) << 16);
}

std::uint16_t to_half(DType type, float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if (std::isnan(value)) return 0x7fff;
  if (type == DType::bf16) return shift_to_nearest_even(bits, 16);
  const std::uint32_t sign = (bits >> 16) & 0x8000;
  const float magnitude = std::abs(value);
  if (magnitude >= 65520) return sign | 0x7c00;
  // Adding 0.5 leaves the last place worth 2^-24, so the hardware does the rounding.
  if (magnitude < 0x1p-14F) return sign | (std::bit_cast<std::uint32_t>(magnitude + 0.5F) & 0x7ff);
  return sign | shift_to_nearest_even((bits & 0x7fffffff) - (112U << 23), 13);
}

template <typename Real>
Real read_element(DType type, const std::byte* at) {
  switch (type) {
    case DType::f16:
    case DType::bf16: return from_half(type, load<std::uint16_t>(at));
    case DType::f32: return load<float>(at);
    case DType::f64: return load<double>(at);
    case DType::i32: return load<std::int32_t>(at);
    case DType::i64: return static_cast<Real>(load<std::int64_t>(at));
    case DType::boolean: break;
  }
  return *at == std::byte{0} ? 0 : 1;
}

template <typename Real>
void write_element(DType type, std::byte* at, Real value) {
  switch (type) {
    case DType::f16:
    case DType::bf16: store(at, to_half(type, static_cast<float>(value))); break;
    case DType::f32: store(at, static_cast<float>(value)); break;
    case DType::f64: store(at, static_cast<double>(value)); break;
    case DType::i32: store(at, saturate<std::int32_t>(value)); break;
    case DType::i64: store(at, saturate<std::int64_t>(value)); break;
    case DType::boolean: *at = static_cast<std::byte>(value != 0); break;
  }
}

template double read_element(DType, const std::byte*);
template long double read_element(DType, const std::byte*);
template void write_element(DType, std::byte*, double);
template void write_element(DType, std::byte*, long double);

}  // namespace warpfold
