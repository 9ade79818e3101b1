#pragma once

#include <array>

#include "operator/value_range.hpp"
#include "schedule/stage.hpp"

// Recognises sums whose terms are products of two small integers, times scales that a block of
// terms shares. The CPU multiplies such integers as bytes, and adds four products before it scales
// them.
namespace warpfold {

struct ByteProduct {
  std::array<NodeId, 2> factors{};
  std::array<ValueRange, 2> ranges;  // Each within an i8 or an u8.
  std::vector<NodeId> scales;
};

// One for each reduction of the stage's sweep, or else none. No scale varies along `block`.
std::vector<ByteProduct> find_byte_products(const Stage& stage, IndexSet block);

}  // namespace warpfold
