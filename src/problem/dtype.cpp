#include "problem/dtype.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

#include "base/suggest.hpp"
#include "problem/elements.hpp"
#include "problem/suggest_dtype.hpp"

namespace warpfold {
namespace {

// In the order of DType; the first spelling is ours.
constexpr std::array<std::array<std::string_view, 4>, kDTypeCount> kSpellings = {{
    {"f16", "float16", "fp16", "half"},
    {"bf16", "bfloat16"},
    {"f32", "float32", "fp32", "float"},
    {"f64", "float64", "fp64", "double"},
    {"i32", "int32"},
    {"i64", "int64"},
    {"bool"},
    {"i8", "int8"},
    {"u8", "uint8"},
    {"f8e4m3", "float8_e4m3fn", "f8e4m3fn", "fp8e4m3"},
    {"f8e5m2", "float8_e5m2", "fp8e5m2"},
}};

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

std::string suggest_dtype(std::string_view typed) {
  std::vector<std::string_view> names;
  for (const auto& spellings : kSpellings) {
    std::ranges::remove_copy(spellings, std::back_inserter(names), std::string_view());
  }
  return did_you_mean(typed, names);
}

float from_half(DType type, std::uint16_t bits) {
  return type == DType::bf16 ? widen_half<DType::bf16>(bits) : widen_half<DType::f16>(bits);
}

std::uint16_t to_half(DType type, float value) {
  return type == DType::bf16 ? round_to_half<DType::bf16>(value) : round_to_half<DType::f16>(value);
}

template <typename Real>
Real read_element(DType type, const std::byte* at) {
  return with_dtype(type, [&](auto known) { return read_element<known(), Real>(at); });
}

template <typename Real>
void write_element(DType type, std::byte* at, Real value) {
  with_dtype(type, [&](auto known) { write_element<known()>(at, value); });
}

template double read_element(DType, const std::byte*);
template long double read_element(DType, const std::byte*);
template void write_element(DType, std::byte*, double);
template void write_element(DType, std::byte*, long double);

}  // namespace warpfold
