#include "lowering/tiled/byte_term.hpp"

#include <algorithm>
#include <utility>

namespace warpfold::lowering {
namespace {

// The best that holds, and which of the factors must come first for it.
std::pair<ir::ByteRanges, int> classify(const std::array<ValueRange, 2>& ranges) {
  constexpr std::int64_t kLargestPair = 32767;
  for (const int first : {0, 1}) {
    const ValueRange& other = ranges[1 - first];
    if (ranges[first].least >= 0 && other.fits(DType::i8) &&
        2 * ranges[first].most * std::max(-other.least, other.most) <= kLargestPair) {
      return {ir::ByteRanges::unsigned_first, first};
    }
  }
  for (const int first : {0, 1}) {
    const ValueRange& other = ranges[1 - first];
    if (ranges[first].fits(DType::i8) && other.fits(DType::i8) && other.least > least_of(DType::i8))
      return {ir::ByteRanges::signed_both, first};
  }
  return {ir::ByteRanges::any, 0};
}

}  // namespace

Term byte_term(const Context& c, const Accumulator& sum, const ByteProduct& product,
               std::span<Values* const> pieces) {
  Builder& b = c.b;
  const auto [ranges, first] = classify(product.ranges);
  ir::Compute dot{.op = ir::Op::byte_dot, .integer = static_cast<std::int64_t>(ranges)};
  int lanes = 0;
  for (Values* values : pieces) {
    const Point& step = *values->where().step;
    lanes += step.lanes;
    const Expr kept = values->get(product.factors[first], DType::i32);
    dot.operands.push_back(
        b.broadcast(select(lane_mask(c, step), kept, kept.like(0)), step.lanes).id);
    dot.operands.push_back(
        b.broadcast(values->get(product.factors[1 - first], DType::i32), step.lanes).id);
  }
  const DType type = sum.operands.front().second;
  Expr total = b.cast(b.compute(std::move(dot), {DType::i32, lanes / 4}), type);
  // Scaling the vector in turn is cheaper than multiplying the scales and broadcasting the result.
  Expr scale = total.like(1);
  for (const NodeId id : product.scales)
    total = total * std::exchange(scale, pieces.front()->get(id, type));
  // A sum of products takes its two factors apart.
  return {sum.operands.size() == 2 ? Tuple{total, scale} : Tuple{total * scale}, b.truth(true)};
}

}  // namespace warpfold::lowering
