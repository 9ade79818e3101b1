#include "lowering/tiled/byte_term.hpp"

#include <algorithm>
#include <utility>

namespace warpfold::lowering {
namespace {

constexpr std::int64_t kLargestPair = 32767;

std::int64_t magnitude(const ValueRange& range) { return std::max(-range.least, range.most); }

// The best that holds, and which of the factors must come first for it.
std::pair<ir::ByteRanges, int> classify(const std::array<ValueRange, 2>& ranges) {
  for (const int first : {0, 1}) {
    const ValueRange& other = ranges[1 - first];
    if (ranges[first].least >= 0 && other.fits(DType::i8) &&
        2 * ranges[first].most * magnitude(other) <= kLargestPair) {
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

// A factor with few values, such as a 4-bit weight from -8 to 7, is better made unsigned by an
// offset than by moving its sign to the other factor. The offset's own products are then
// subtracted, and a tile's columns share those.
struct Factors {
  ir::ByteRanges kind;
  int first;
  std::int64_t offset;  // Added to the first.
  std::int64_t largest_product;
};

Factors arrange(const std::array<ValueRange, 2>& ranges) {
  constexpr std::int64_t kFewValues = 64;
  const auto [kind, first] = classify(ranges);
  for (const int narrow : {0, 1}) {
    const ValueRange& own = ranges[narrow];
    const ValueRange& other = ranges[1 - narrow];
    if (kind != ir::ByteRanges::unsigned_first && own.least < 0 && own.most >= 0 &&
        own.most - own.least < kFewValues && other.fits(DType::i8)) {
      return {ir::ByteRanges::unsigned_first, narrow, -own.least,
              (own.most - own.least) * magnitude(other)};
    }
  }
  return {kind, first, 0, magnitude(ranges[0]) * magnitude(ranges[1])};
}

}  // namespace

int steps_in_byte_term(const TiledGeometry& g) {
  constexpr int kAvx2Bytes = 32;
  const TiledProfile& p = g.profile;
  const int bytes = 4 * g.schedule.vector;
  const int steps = g.steps_in_vector();
  const std::int64_t rows = g.step_elements() / g.k_lanes();
  const bool can_share = std::ranges::all_of(p.byte_products, [&](const ByteProduct& product) {
    const Factors factors = arrange(product.ranges);
    return factors.kind != ir::ByteRanges::any &&
           2 * rows * factors.largest_product <= kLargestPair;
  });
  return g.multiplies_bytes() && can_share && bytes >= kAvx2Bytes &&
                 bytes <= p.target.vector_bytes && g.k_lanes() >= 4 &&
                 g.schedule.unroll % steps == 0
             ? steps
             : 1;
}

Term byte_term(const TiledContext& c, const Accumulator& sum, const ByteProduct& product,
               std::span<Values* const> pieces, int steps, const RowVector& of_row) {
  Builder& b = c.b;
  const int lanes = c.schedule.vector;
  const auto vector_from = [&](NodeId id, DType type, const std::function<Expr()>& compute) {
    return varies_along(c.stage, id, *c.profile.n().dim) ? compute() : of_row(type, compute);
  };
  const Factors factors = arrange(product.ranges);
  const auto dot = [&](const std::function<Expr(Values&)>& first_of) {
    ir::Compute pairs{.op = ir::Op::byte_dot, .integer = static_cast<std::int64_t>(factors.kind)};
    for (Values* values : pieces) {
      const Point& step = *values->where().step;
      const Expr first = first_of(*values);
      const Expr second = values->get(product.factors[1 - factors.first], DType::i32);
      pairs.operands.push_back(
          b.broadcast(select(lane_mask(c, step), first, first.like(0)), step.lanes).id);
      pairs.operands.push_back(b.broadcast(second, step.lanes).id);
    }
    return b.compute(std::move(pairs), {DType::i32, lanes});
  };
  const Expr offset = b.integer(DType::i32, factors.offset);
  Expr whole = dot([&](Values& values) {
    return values.get(product.factors[factors.first], DType::i32) + offset;
  });
  if (factors.offset != 0) {
    whole = whole - vector_from(product.factors[1 - factors.first], DType::i32,
                                [&] { return dot([&](Values&) { return offset; }); });
  }
  const DType type = sum.operands.front().second;
  Expr total = b.cast(whole, type);
  // Scaling the vector in turn is cheaper than multiplying the scales and broadcasting the result.
  Expr scale = total.like(1);
  for (const NodeId id : product.scales) {
    // Packing before converting saves all but one conversion.
    const auto packed = [&] {
      std::vector<Expr> each;
      for (Values* values : pieces.first(steps))
        each.insert(each.end(), lanes / steps, values->value(id));
      return b.cast(b.pack(each), type);
    };
    const Expr own = steps > 1 && c.stage.op.nodes[id].operation != Operation::number
                         ? vector_from(id, type, packed)
                         : pieces.front()->get(id, type);
    total = total * std::exchange(scale, own);
  }
  // A sum of products takes its two factors apart.
  return {sum.operands.size() == 2 ? Tuple{total, scale} : Tuple{total * scale}, b.truth(true)};
}

}  // namespace warpfold::lowering
