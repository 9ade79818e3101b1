#include <array>
#include <bit>
#include <cmath>

#include "emulator/hooks.hpp"
#include "problem/dtype.hpp"

namespace warpfold::emulator {
namespace {

// On x86-64 and AArch64, a half is passed in the low bits of the register that a float would use.
float as_register(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits}); }

float widen_f16(float half) {
  return from_half(DType::f16, static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(half)));
}

template <DType type>
float narrow_float(float value) {
  return as_register(to_half(type, value));
}

// Rounds to odd on the way to float, so that the second rounding cannot see a false tie.
template <DType type>
float narrow_double(double value) {
  auto rounded = static_cast<float>(value);
  if (rounded != value && (std::bit_cast<std::uint32_t>(rounded) & 1) == 0) {
    rounded = std::nextafter(rounded, value > rounded ? HUGE_VALF : -HUGE_VALF);
  }
  return narrow_float<type>(rounded);
}

template <typename Function>
Libcall libcall(const char* name, Function* function) {
  return {name, reinterpret_cast<std::uintptr_t>(function)};
}

}  // namespace

std::span<const Libcall> libcalls() {
  static const std::array table = {
      libcall("__extendhfsf2", widen_f16),
      libcall("__truncsfhf2", narrow_float<DType::f16>),
      libcall("__truncdfhf2", narrow_double<DType::f16>),
      libcall("__truncsfbf2", narrow_float<DType::bf16>),
      libcall("__truncdfbf2", narrow_double<DType::bf16>),
  };
  return table;
}

}  // namespace warpfold::emulator
