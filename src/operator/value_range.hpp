#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "operator/typing.hpp"

// Interval analysis of an operator's integers. A load may be any value of its tensor's type, and an
// index any position that the kernel's guard lets in.
namespace warpfold {

// Inclusive. That of a sum also holds for any partial sum, in any order.
struct ValueRange {
  std::int64_t least = 0;
  std::int64_t most = 0;

  // Of an integer type, or of bool.
  static ValueRange of(DType type);

  bool fits(DType type) const { return least >= of(type).least && most <= of(type).most; }
  bool operator==(const ValueRange&) const = default;
};

// For each node, given its type. Absent where the value may be a fraction. A value that may wrap
// has the whole range of its type.
std::vector<std::optional<ValueRange>> value_ranges(const Operator& op, const Problem& problem,
                                                    const std::vector<NodeType>& types);

// For one node of a whole operator. For a stage, pass its types to value_ranges.
std::optional<ValueRange> value_range(const Operator& op, const Problem& problem, NodeId node);

}  // namespace warpfold
