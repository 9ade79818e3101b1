#include "lowering/facts.hpp"

#include <algorithm>

namespace warpfold::ir {
namespace {

constexpr std::int64_t kLargestMultiple = 1 << 20;

using Wide = __int128;

bool is_bounded(Facts facts) {
  return facts.least > -Facts::kUnbounded && facts.most < Facts::kUnbounded;
}

Facts between(std::initializer_list<Wide> ends, std::int64_t multiple) {
  const auto [least, most] = std::minmax(ends);
  multiple = std::min(multiple, kLargestMultiple);
  if (least <= -Facts::kUnbounded || most >= Facts::kUnbounded) return {.multiple = multiple};
  return {static_cast<std::int64_t>(least), static_cast<std::int64_t>(most), multiple};
}

}  // namespace

Facts Facts::exactly(std::int64_t value) {
  const std::int64_t low_bits = value % kLargestMultiple;
  return between({value}, low_bits == 0 ? kLargestMultiple : low_bits & -low_bits);
}

Facts combine_facts(Op op, Facts a, Facts b) {
  const std::int64_t common = std::min(a.multiple, b.multiple);
  const bool bounded = is_bounded(a) && is_bounded(b);
  const Wide least = a.least;
  const Wide most = a.most;
  switch (op) {
    case Op::add:
      return bounded ? between({least + b.least, most + b.most}, common)
                     : Facts{.multiple = common};
    case Op::subtract:
      return bounded ? between({least - b.most, most - b.least}, common)
                     : Facts{.multiple = common};
    case Op::multiply:
      if (!bounded) return {.multiple = std::min(a.multiple * b.multiple, kLargestMultiple)};
      return between({least * b.least, least * b.most, most * b.least, most * b.most},
                     a.multiple * b.multiple);
    case Op::divide:
      if (!bounded || b.least <= 0) return {};
      return {std::max<std::int64_t>(a.least, 0) / b.most, a.most / b.least,
              b.least == b.most && a.multiple % b.least == 0 ? a.multiple / b.least : 1};
    case Op::remainder:
      return is_bounded(b) ? Facts{0, std::min(a.most, b.most - 1), common} : Facts{};
    case Op::bit_and:
      return is_bounded(b) && b.least >= 0 ? Facts{0, b.most, std::max(a.multiple, b.multiple)}
                                           : Facts{};
    case Op::min:
      return bounded ? Facts{std::min(a.least, b.least), std::min(a.most, b.most), common}
                     : Facts{};
    case Op::max:
      return bounded ? Facts{std::max(a.least, b.least), std::max(a.most, b.most), common}
                     : Facts{};
    default: return {};
  }
}

Facts either(Facts a, Facts b) {
  return between({a.least, a.most, b.least, b.most}, std::min(a.multiple, b.multiple));
}

std::optional<bool> decide(Op comparison, Facts a, Facts b) {
  if (!is_bounded(a) || !is_bounded(b)) return std::nullopt;
  if (a.most < b.least) return comparison != Op::equal;
  if (a.least > b.most) return comparison == Op::not_equal;
  if (comparison == Op::less && a.least == b.most) return false;
  if (comparison == Op::less_equal && a.most == b.least) return true;
  if (a.least == a.most && b.least == b.most) return comparison == Op::equal;
  return std::nullopt;
}

}  // namespace warpfold::ir
