#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "operator/reference.hpp"

// Compares a kernel's outputs with the reference's bounds on the host, and describes a mismatch.
namespace warpfold {

// Fills outputs before a launch. It is a huge negative number in every float, not a NaN, so that an
// element left unwritten shows even where NaN is the right result.
inline constexpr std::byte kPoison{0xFB};

bool is_poison(const std::byte* first, std::size_t bytes);

// Makes the bounds require kPoison in the gaps that strides leave between elements.
void expect_poison_in_gaps(Expected& expected);

// Estimates how many elements have useless bounds: they allow any value, or are wider than the
// magnitude of the largest result.
std::int64_t count_loose(const Expected& expected);

// The first element of `got` that is outside its bounds. All three spans have one size.
std::optional<std::int64_t> find_outside(DType dtype, std::span<const std::byte> got,
                                         std::span<const std::byte> low,
                                         std::span<const std::byte> high);

// Describes such an element: "y[3, 7] is 0.5, but should be 0.25". `slot` counts elements from the
// start of the tensor's storage.
std::string describe_outside(const std::string& name, const Layout& layout, std::int64_t slot,
                             const std::byte* got, const std::byte* low, const std::byte* high);

// The first place where two spans of one size differ.
std::optional<std::int64_t> find_difference(std::span<const std::byte> a,
                                            std::span<const std::byte> b);

}  // namespace warpfold
