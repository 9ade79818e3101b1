#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "operator/reference.hpp"

namespace warpfold {

// Fills outputs before a launch. It is a huge negative number in every type, not a NaN, so that an
// element left unwritten shows even where NaN is the right result.
inline constexpr std::byte kPoison{0xFB};

// Makes the bounds demand poison in the gaps that strides leave between elements.
void expect_poison_in_gaps(Expected& expected);

// What is wrong with an output's storage, if anything: "y[3, 7] is 0.5, but should be 0.25". It
// names the first wrong element in C order.
std::optional<std::string> find_wrong_element(const std::string& name, const Expected& expected,
                                              std::span<const std::byte> storage);

// The first place where two spans of one size differ.
std::optional<std::int64_t> find_difference(std::span<const std::byte> a,
                                            std::span<const std::byte> b);

}  // namespace warpfold
