#include "ir/integer_bounds.hpp"

#include <algorithm>

namespace warpfold::ir {
namespace {

constexpr std::int64_t kLargestMultiple = 1 << 20;

using Wide = __int128;

bool is_bounded(IntegerBounds bounds) {
  return bounds.least > -IntegerBounds::kUnbounded && bounds.most < IntegerBounds::kUnbounded;
}

IntegerBounds between(std::initializer_list<Wide> ends, std::int64_t multiple) {
  const auto [least, most] = std::minmax(ends);
  multiple = std::min(multiple, kLargestMultiple);
  if (least <= -IntegerBounds::kUnbounded || most >= IntegerBounds::kUnbounded)
    return {.multiple = multiple};
  return {static_cast<std::int64_t>(least), static_cast<std::int64_t>(most), multiple};
}

}  // namespace

IntegerBounds IntegerBounds::exactly(std::int64_t value) {
  const std::int64_t low_bits = value % kLargestMultiple;
  return between({value}, low_bits == 0 ? kLargestMultiple : low_bits & -low_bits);
}

IntegerBounds combine_bounds(Op op, IntegerBounds a, IntegerBounds b) {
  const std::int64_t common = std::min(a.multiple, b.multiple);
  const bool bounded = is_bounded(a) && is_bounded(b);
  const Wide least = a.least;
  const Wide most = a.most;
  switch (op) {
    case Op::add:
      return bounded ? between({least + b.least, most + b.most}, common)
                     : IntegerBounds{.multiple = common};
    case Op::subtract:
      return bounded ? between({least - b.most, most - b.least}, common)
                     : IntegerBounds{.multiple = common};
    case Op::multiply:
      if (!bounded) return {.multiple = std::min(a.multiple * b.multiple, kLargestMultiple)};
      return between({least * b.least, least * b.most, most * b.least, most * b.most},
                     a.multiple * b.multiple);
    case Op::divide:
      if (!bounded || b.least <= 0) return {};
      return {std::max<std::int64_t>(a.least, 0) / b.most, a.most / b.least,
              b.least == b.most && a.multiple % b.least == 0 ? a.multiple / b.least : 1};
    case Op::remainder:
      return is_bounded(b) ? IntegerBounds{0, std::min(a.most, b.most - 1), common}
                           : IntegerBounds{};
    case Op::bit_and:
      return is_bounded(b) && b.least >= 0
                 ? IntegerBounds{0, b.most, std::max(a.multiple, b.multiple)}
                 : IntegerBounds{};
    case Op::shift_right:
      if (!bounded || b.least != b.most || b.least < 0 || b.least > 63) return {};
      return {a.least >> b.least, a.most >> b.least,
              std::max<std::int64_t>(a.multiple >> b.least, 1)};
    case Op::min:
      return bounded ? IntegerBounds{std::min(a.least, b.least), std::min(a.most, b.most), common}
                     : IntegerBounds{};
    case Op::max:
      return bounded ? IntegerBounds{std::max(a.least, b.least), std::max(a.most, b.most), common}
                     : IntegerBounds{};
    default: return {};
  }
}

IntegerBounds either(IntegerBounds a, IntegerBounds b) {
  return between({a.least, a.most, b.least, b.most}, std::min(a.multiple, b.multiple));
}

std::optional<bool> decide(Op comparison, IntegerBounds a, IntegerBounds b) {
  if (!is_bounded(a) || !is_bounded(b)) return std::nullopt;
  if (a.most < b.least) return comparison != Op::equal;
  if (a.least > b.most) return comparison == Op::not_equal;
  if (comparison == Op::less && a.least == b.most) return false;
  if (comparison == Op::less_equal && a.most == b.least) return true;
  if (a.least == a.most && b.least == b.most) return comparison == Op::equal;
  return std::nullopt;
}

}  // namespace warpfold::ir
