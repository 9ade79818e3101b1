#pragma once

#include "measure/compare.hpp"

namespace warpfold {

// What is wrong with an output's storage, its gaps included. Empty if nothing is.
inline std::string find_wrong_element(const std::string& name, Expected expected,
                                      std::span<const std::byte> storage) {
  expect_poison_in_gaps(expected);
  const auto& [value, low, high] = expected;
  const auto slot = find_outside(low.layout.dtype, storage, low.storage, high.storage);
  if (!slot) return "";
  const std::int64_t at = *slot * size_of(low.layout.dtype);
  return describe_outside(name, low.layout, *slot, &storage[at], &low.storage[at],
                          &high.storage[at]);
}

}  // namespace warpfold
