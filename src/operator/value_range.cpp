#include "operator/value_range.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "problem/integer_operators.hpp"

namespace warpfold {
namespace {

using Exact = __int128;

// A range before it is fitted to a type. It holds any sum or product of two i64.
struct Interval {
  Exact least;
  Exact most;
};

Interval hull(std::initializer_list<Exact> values) { return {std::min(values), std::max(values)}; }

// For a function that is monotonic in each operand.
Interval corners(ValueRange a, ValueRange b, const auto& apply) {
  return hull({apply(a.least, b.least), apply(a.least, b.most), apply(a.most, b.least),
               apply(a.most, b.most)});
}

Exact magnitude(ValueRange a) { return std::max<Exact>(-Exact{a.least}, a.most); }

// The values that take no more bits than those of `a` and `b` do.
Interval same_width(ValueRange a, ValueRange b) {
  const std::int64_t widest = std::max({a.most, b.most, ~a.least, ~b.least, std::int64_t{0}});
  const Exact limit = Exact{1} << std::bit_width(static_cast<std::uint64_t>(widest));
  return {a.least < 0 || b.least < 0 ? -limit : 0, limit - 1};
}

// `a` and `b` are the last two operands. Absent if the result may be a fraction.
std::optional<Interval> interval_of(Operation operation, ValueRange a, ValueRange b) {
  switch (operation) {
    case Operation::floor:
    case Operation::round: return Interval{b.least, b.most};
    case Operation::negate: return Interval{-Exact{b.most}, -Exact{b.least}};
    case Operation::abs:
      return Interval{std::max<Exact>({b.least, -Exact{b.most}, 0}), magnitude(b)};
    case Operation::add: return corners(a, b, [](Exact x, Exact y) { return x + y; });
    case Operation::subtract: return corners(a, b, [](Exact x, Exact y) { return x - y; });
    case Operation::multiply: return corners(a, b, [](Exact x, Exact y) { return x * y; });
    case Operation::min: return Interval{std::min(a.least, b.least), std::min(a.most, b.most)};
    case Operation::max: return Interval{std::max(a.least, b.least), std::max(a.most, b.most)};
    case Operation::select: return hull({a.least, a.most, b.least, b.most});
    case Operation::floor_divide:
      if (b.least <= 0)
        return Interval{a.least >= 0 && b.least == 0 ? 0 : -magnitude(a), magnitude(a)};
      return corners(a, b,
                     [](std::int64_t x, std::int64_t y) { return Exact{floor_divide(x, y)}; });
    case Operation::modulo:
      return Interval{std::min<Exact>(Exact{b.least} + 1, 0),
                      std::max<Exact>(Exact{b.most} - 1, 0)};
    case Operation::shift_left: {
      const auto count = [](std::int64_t each) { return std::clamp<std::int64_t>(each, 0, 63); };
      const Interval shifted = corners(a, {count(b.least), count(b.most)},
                                       [](Exact x, std::int64_t y) { return x * (Exact{1} << y); });
      return b.least < 0 || b.most > 63 ? hull({shifted.least, shifted.most, 0}) : shifted;
    }
    case Operation::shift_right:
      return corners(a, b.least < 0 ? ValueRange{0, 63} : b,
                     [](std::int64_t x, std::int64_t y) { return Exact{shift_right(x, y)}; });
    case Operation::bit_and:
      if (a.least < 0 && b.least < 0) return same_width(a, b);
      return Interval{0, a.least < 0 ? b.most : b.least < 0 ? a.most : std::min(a.most, b.most)};
    case Operation::bit_or:
    case Operation::bit_xor: return same_width(a, b);
    default: return std::nullopt;
  }
}

class RangeFinder {
 public:
  RangeFinder(const Operator& op, const Problem& problem, const std::vector<NodeType>& types)
      : op_(op), problem_(problem), types_(types) {}

  std::vector<std::optional<ValueRange>> run() && {
    for (const Node& node : op_.nodes) {
      const DType type = types_[ranges_.size()].result;
      ranges_.push_back(fitted(type == DType::boolean ? std::nullopt : find(node, type), type));
    }
    return std::move(ranges_);
  }

 private:
  // Whole numbers are computed in f64 in a problem of integers, and are exact there up to 2^53.
  static std::optional<ValueRange> fitted(std::optional<Interval> found, DType type) {
    constexpr std::int64_t kExact = std::int64_t{1} << 53;
    if (type == DType::f32) return std::nullopt;
    const ValueRange whole =
        type == DType::f64 ? ValueRange{-kExact, kExact} : ValueRange::of(type);
    if (found && found->least >= whole.least && found->most <= whole.most)
      return ValueRange{static_cast<std::int64_t>(found->least),
                        static_cast<std::int64_t>(found->most)};
    return type == DType::f64 ? std::nullopt : std::optional(whole);
  }

  static Interval any(DType type) {
    return {ValueRange::of(type).least, ValueRange::of(type).most};
  }

  Interval extent(IndexSet indices) const {
    const auto is_dynamic = [&](int d) { return problem_.dims[d].dynamic; };
    if (std::ranges::any_of(problem_.dims_of(indices), is_dynamic))
      return {0, std::numeric_limits<std::int64_t>::max()};
    return {problem_.extent(indices), problem_.extent(indices)};
  }

  std::optional<Interval> find(const Node& node, DType type) const {
    switch (node.operation) {
      case Operation::number:
        return node.integer ? std::optional(hull({static_cast<std::int64_t>(node.number)}))
                            : std::nullopt;
      case Operation::index:
        return Interval{0, std::max<Exact>(extent(only(node.item)).most - 1, 0)};
      case Operation::size: return extent(only(node.item));
      case Operation::load: return is_integer(type) ? of_load(node) : std::nullopt;
      case Operation::cast: return of_cast(node);
      case Operation::reduce:
      case Operation::scan: return of_reduction(node);
      default: break;
    }
    if (node.operands.empty()) return std::nullopt;
    const std::optional<ValueRange>& a =
        ranges_[node.operands[node.operation == Operation::select ? 1 : 0]];
    const std::optional<ValueRange>& b = ranges_[node.operands.back()];
    // Floats divide by zero differently.
    const bool divides =
        node.operation == Operation::floor_divide || node.operation == Operation::modulo;
    if (!a || !b || (divides && is_float(type))) return std::nullopt;
    return interval_of(node.operation, *a, *b);
  }

  std::optional<Interval> of_load(const Node& node) const {
    const BoundTensor& tensor = problem_.tensors[node.item];
    if (tensor.present) return any(tensor.layout.dtype);
    const double fallback = op_.signature.tensors[node.item].fallback.value_or(0);
    if (!(std::abs(fallback) < 0x1p31)) return std::nullopt;
    return hull({static_cast<std::int64_t>(fallback)});
  }

  std::optional<Interval> of_cast(const Node& node) const {
    if (is_float(node.dtype)) return std::nullopt;
    const std::optional<ValueRange>& from = ranges_[node.operands[0]];
    return from && from->fits(node.dtype) ? Interval{from->least, from->most} : any(node.dtype);
  }

  std::optional<Interval> of_reduction(const Node& node) const {
    const std::optional<ValueRange>& term = ranges_[node.operands[0]];
    if (!term || node.segment) return std::nullopt;
    const Interval count = extent(node.over);
    if (node.reducer == Reducer::sum)
      return hull({0, term->least * count.most, term->most * count.most});
    const bool chooses = node.reducer == Reducer::min || node.reducer == Reducer::max;
    return chooses && count.least > 0 ? std::optional(Interval{term->least, term->most})
                                      : std::nullopt;
  }

  const Operator& op_;
  const Problem& problem_;
  const std::vector<NodeType>& types_;
  std::vector<std::optional<ValueRange>> ranges_;
};

}  // namespace

ValueRange ValueRange::of(DType type) {
  if (type == DType::boolean) return {0, 1};
  if (is_small_integer(type)) return {least_of(type), largest_of(type)};
  const std::int64_t most = type == DType::i32 ? std::numeric_limits<std::int32_t>::max()
                                               : std::numeric_limits<std::int64_t>::max();
  return {-most - 1, most};
}

std::vector<std::optional<ValueRange>> value_ranges(const Operator& op, const Problem& problem,
                                                    const std::vector<NodeType>& types) {
  return RangeFinder(op, problem, types).run();
}

std::optional<ValueRange> value_range(const Operator& op, const Problem& problem, NodeId node) {
  return value_ranges(op, problem, infer_types(op, problem))[node];
}

}  // namespace warpfold
