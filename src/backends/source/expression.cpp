#include "backends/source/expression.hpp"

#include <cmath>
#include <limits>
#include <vector>

#include "backends/backend.hpp"
#include "base/error.hpp"

namespace warpfold::source {
namespace {

using ir::Op;

Expression signed_literal(bool negative, const Expression& magnitude) {
  return negative ? Expression{"-" + magnitude.text, Binding::unary} : magnitude;
}

Expression real_literal(const Dialect& dialect, DType type, double real) {
  const bool single = type == DType::f32;
  const double magnitude = std::abs(single ? static_cast<float>(real) : real);
  if (!std::isfinite(magnitude)) {
    const Expression special{std::string(std::isnan(real) ? dialect.nan : dialect.infinity)};
    return signed_literal(real < 0, single ? special : convert("double", special));
  }
  // The shortest digits that read back as the same number.
  std::string text =
      single ? fmt::format("{}", static_cast<float>(magnitude)) : fmt::format("{}", magnitude);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return signed_literal(std::signbit(real), {single ? text + "f" : text});
}

Expression integer_literal(const Dialect& dialect, DType type, std::int64_t integer) {
  const bool wide = type == DType::i64;
  const std::string_view suffix = wide ? dialect.i64_suffix : "";
  if (!wide) integer = static_cast<std::int32_t>(integer);
  // C has no negative literals, and the least integer's magnitude does not fit its type.
  if (integer == (wide ? std::numeric_limits<std::int64_t>::min()
                       : std::numeric_limits<std::int32_t>::min())) {
    return {fmt::format("{}{} - 1", integer + 1, suffix), Binding::sum};
  }
  return signed_literal(integer < 0, {fmt::format("{}{}", std::abs(integer), suffix)});
}

std::string listed(std::span<const Expression> items) {
  std::string text;
  for (const Expression& item : items) text += (text.empty() ? "" : ", ") + item.text;
  return text;
}

Expression call(std::string_view function, std::span<const Expression> operands) {
  return {fmt::format("{}({})", function, listed(operands))};
}

Expression prefix(std::string_view sign, const Expression& operand) {
  return {fmt::format("{}{}", sign, operand.within(Binding::primary)), Binding::unary};
}

Expression infix(std::span<const Expression> operands, std::string_view sign, Binding binding,
                 Binding left, Binding right) {
  return {fmt::format("{} {} {}", operands[0].within(left), sign, operands[1].within(right)),
          binding};
}

Expression cast(const Dialect& dialect, ir::Type to, const Expression& value) {
  if (to.element != DType::boolean) return convert(value_type(dialect, to), value);
  return {value.within(Binding::sum) + " != 0", Binding::comparison};
}

// The operations that are written the same way in every dialect.
Expression apply_in_c(const Dialect& dialect, const ir::Compute& compute, ir::Type from,
                      ir::Type to, std::span<const Expression> in) {
  using enum Binding;
  const bool real = is_float(to.element);
  const bool logical = to.element == DType::boolean;
  const bool wraps = is_integer(to.element) && !compute.no_wrap;
  const auto typed = [&](std::string_view stem, std::span<const Expression> operands) {
    return call(fmt::format("{}_{}", stem, name(to.element)), operands);
  };
  const auto negated = [&] {
    return wraps ? typed("wrapping_subtract", std::array{literal(dialect, to, 0, 0), in[0]})
                 : prefix("-", in[0]);
  };
  const auto compare = [&](std::string_view sign) { return infix(in, sign, comparison, sum, sum); };
  const auto bitwise = [&](std::string_view sign) { return infix(in, sign, loose, unary, unary); };
  const auto logic = [&](std::string_view sign) {
    return infix(in, sign, loose, comparison, comparison);
  };
  switch (compute.op) {
    case Op::cast:
      if (is_narrow(to.element) || (is_narrow(from.element) && is_float(from.element))) break;
      return cast(dialect, to, in[0]);
    case Op::reinterpret: return cast(dialect, to, in[0]);  // A narrow float is stored as its bits.
    case Op::negate: return negated();
    case Op::abs: return real ? call("fabs", in) : call("max", std::array{in[0], negated()});
    case Op::sqrt: return call("sqrt", in);
    case Op::floor: return call("floor", in);
    case Op::round: return call("rint", in);
    case Op::add: return wraps ? typed("wrapping_add", in) : infix(in, "+", sum, sum, product);
    case Op::subtract:
      return wraps ? typed("wrapping_subtract", in) : infix(in, "-", sum, sum, product);
    case Op::multiply:
      return wraps ? typed("wrapping_multiply", in) : infix(in, "*", product, product, unary);
    case Op::signed_divide:
    case Op::divide: return infix(in, "/", product, product, unary);
    case Op::remainder: return infix(in, "%", product, product, unary);
    case Op::min: return real ? typed("min_nan", in) : logical ? logic("&&") : call("min", in);
    case Op::max: return real ? typed("max_nan", in) : logical ? logic("||") : call("max", in);
    case Op::fast_min: return call("fmin", in);
    case Op::fast_max: return call("fmax", in);
    case Op::fma: return call("fma", in);
    case Op::bit_and: return logical ? logic("&&") : bitwise("&");
    case Op::bit_or: return logical ? logic("||") : bitwise("|");
    case Op::bit_xor: return bitwise("^");
    case Op::bit_not: return prefix(logical ? "!" : "~", in[0]);
    case Op::shift_left: return bitwise("<<");
    case Op::shift_right: return bitwise(">>");
    case Op::less: return compare("<");
    case Op::less_equal: return compare("<=");
    case Op::equal: return compare("==");
    case Op::not_equal: return compare("!=");
    case Op::select:
      return {fmt::format("{} ? {} : {}", in[0].within(comparison), in[1].within(comparison),
                          in[2].within(comparison)),
              loose};
    default: break;
  }
  fail<CompileError>("{} has no {} from {} to {}", dialect.language, name(compute.op),
                     name(from.element), name(to.element));
}

}  // namespace

std::string_view need(const Dialect& dialect, std::string_view pattern, std::string_view feature) {
  if (pattern.empty()) fail<CompileError>("{} has no {}", dialect.language, feature);
  return pattern;
}

std::string memory_type(const Dialect& dialect, ir::Type type) {
  const std::string_view element = dialect.element(type.element);
  return type.lanes == 1 ? std::string(element) : filled(dialect.vector_type, element, type.lanes);
}

std::string value_type(const Dialect& dialect, ir::Type type) {
  return type == ir::Type{DType::boolean} ? "bool" : memory_type(dialect, type);
}

Expression literal(const Dialect& dialect, ir::Type type, std::int64_t integer, double real) {
  if (type.lanes > 1) {
    return pack(dialect, type,
                std::vector(type.lanes, literal(dialect, {type.element}, integer, real)));
  }
  if (type.element == DType::boolean) return {integer != 0 ? "true" : "false"};
  if (is_narrow(type.element)) return {"0"};  // The only narrow literal is a skipped load's 0.
  return is_float(type.element) ? real_literal(dialect, type.element, real)
                                : integer_literal(dialect, type.element, integer);
}

Expression convert(std::string_view type, const Expression& value) {
  return {fmt::format("({}){}", type, value.within(Binding::unary)), Binding::unary};
}

Expression lane_of(const Dialect& dialect, ir::Type type, const Expression& vector, int lane) {
  if (type.lanes == 1) return vector;
  const Expression element{filled(dialect.vector_lane, vector.within(Binding::primary), lane)};
  return type.element == DType::boolean ? cast(dialect, {DType::boolean}, element) : element;
}

Expression pack(const Dialect& dialect, ir::Type type, std::span<const Expression> lanes) {
  if (type.lanes == 1) return lanes[0];
  std::vector<Expression> items(lanes.begin(), lanes.end());
  for (Expression& item : items) {
    if (type.element == DType::boolean) {
      item = convert(dialect.element(type.element), item);
    }
  }
  return {filled(dialect.vector_value, memory_type(dialect, type), listed(items)), Binding::unary};
}

Expression apply(const Dialect& dialect, const ir::Compute& compute, ir::Type from, ir::Type to,
                 std::span<const Expression> operands) {
  std::vector<Expression> lanes;
  switch (compute.op) {
    case Op::read: return operands[0];
    case Op::pack: return pack(dialect, to, operands);
    case Op::broadcast: return pack(dialect, to, std::vector(to.lanes, operands[0]));
    case Op::extract:
      for (int lane = 0; lane < to.lanes; ++lane) {
        lanes.push_back(lane_of(dialect, from, operands[0], compute.integer + lane));
      }
      return pack(dialect, to, lanes);
    default: break;
  }
  if (to.lanes > 1)
    fail<CompileError>("{} has no {} of vectors", dialect.language, name(compute.op));
  const bool converts = compute.op == Op::cast || compute.op == Op::reinterpret;
  const std::string key = fmt::format("{} {}{}{}", name(compute.op), name(from.element),
                                      converts ? " " : "", converts ? name(to.element) : "");
  if (const auto own = dialect.calls.find(key); own != dialect.calls.end()) {
    return {filled(own->second, operands.front().text, operands.back().text)};
  }
  return apply_in_c(dialect, compute, from, to, operands);
}

}  // namespace warpfold::source
