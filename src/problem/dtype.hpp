#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

// The element types of tensors, and conversions of single elements on the host.
namespace warpfold {

// f8e4m3 has no infinities, as PyTorch's float8_e4m3fn. f8e5m2 is the high byte of an f16.
enum class DType { f16, bf16, f32, f64, i32, i64, boolean, i8, u8, f8e4m3, f8e5m2 };
inline constexpr int kDTypeCount = static_cast<int>(DType::f8e5m2) + 1;

// For messages.
inline constexpr std::string_view kDTypeList =
    "f16, bf16, f32, f64, f8e4m3, f8e5m2, i8, u8, i32, i64 and bool";

std::string_view name(DType type);

// Also takes the usual other spellings (`float16`, `fp16`, `half`), in any case.
std::optional<DType> find_dtype(std::string_view text);

constexpr int size_of(DType type) {
  switch (type) {
    case DType::i8:
    case DType::u8:
    case DType::f8e4m3:
    case DType::f8e5m2:
    case DType::boolean: return 1;
    case DType::f16:
    case DType::bf16: return 2;
    case DType::f32:
    case DType::i32: return 4;
    default: return 8;
  }
}

constexpr bool is_half(DType type) { return type == DType::f16 || type == DType::bf16; }
constexpr bool is_float8(DType type) { return type == DType::f8e4m3 || type == DType::f8e5m2; }
constexpr bool is_small_integer(DType type) { return type == DType::i8 || type == DType::u8; }
constexpr bool is_wide_integer(DType type) { return type == DType::i32 || type == DType::i64; }
constexpr bool is_integer(DType type) { return is_wide_integer(type) || is_small_integer(type); }
constexpr bool is_float(DType type) { return !is_integer(type) && type != DType::boolean; }

// The type that arithmetic on `type` is done in.
constexpr DType arithmetic_type(DType type) {
  if (is_small_integer(type)) return DType::i32;
  return is_half(type) || is_float8(type) ? DType::f32 : type;
}

// Whether the type is only for storage, and is widened before any arithmetic.
constexpr bool is_narrow(DType type) { return arithmetic_type(type) != type; }

// Whether a conversion to the type rounds to nearest even and saturates.
constexpr bool saturates(DType type) { return is_small_integer(type) || is_float8(type); }

// The range of a type that saturates.
constexpr int largest_of(DType type) {
  if (is_float8(type)) return type == DType::f8e4m3 ? 448 : 57344;
  return type == DType::i8 ? 127 : 255;
}
constexpr int least_of(DType type) {
  if (is_float8(type)) return -largest_of(type);
  return type == DType::i8 ? -128 : 0;
}

// The layout of an 8-bit float.
constexpr int fraction_bits(DType float8) { return float8 == DType::f8e4m3 ? 3 : 2; }
constexpr int exponent_bias(DType float8) { return float8 == DType::f8e4m3 ? 7 : 15; }

// Convert between float and the bits of an f16 or bf16, rounding to nearest even.
float from_half(DType type, std::uint16_t bits);
std::uint16_t to_half(DType type, float value);

// Read and write one element in memory. `Real` is double, or long double to hold every i64 exactly.
// Writing an 8-bit type rounds and saturates, except that an f8e5m2 keeps an infinity.
template <typename Real>
Real read_element(DType type, const std::byte* at);
template <typename Real>
void write_element(DType type, std::byte* at, Real value);

}  // namespace warpfold
