#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

// The element types of tensors, and conversions of single elements on the host.
namespace warpfold {

enum class DType { f16, bf16, f32, f64, i32, i64, boolean };

std::string_view name(DType type);

// Also takes the usual other spellings (`float16`, `fp16`, `half`), in any case.
std::optional<DType> find_dtype(std::string_view text);

constexpr int size_of(DType type) {
  switch (type) {
    case DType::boolean: return 1;
    case DType::f16:
    case DType::bf16: return 2;
    case DType::f32:
    case DType::i32: return 4;
    default: return 8;
  }
}

constexpr bool is_half(DType type) { return type == DType::f16 || type == DType::bf16; }
constexpr bool is_integer(DType type) { return type == DType::i32 || type == DType::i64; }
constexpr bool is_float(DType type) { return !is_integer(type) && type != DType::boolean; }

// The type that arithmetic on `type` is done in.
constexpr DType arithmetic_type(DType type) { return is_half(type) ? DType::f32 : type; }

// Convert between float and the bits of an f16 or bf16, rounding to nearest even.
float from_half(DType type, std::uint16_t bits);
std::uint16_t to_half(DType type, float value);

// Read and write one element in memory. `Real` is double, or long double to hold every i64 exactly.
template <typename Real>
Real read_element(DType type, const std::byte* at);
template <typename Real>
void write_element(DType type, std::byte* at, Real value);

}  // namespace warpfold
