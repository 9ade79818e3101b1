// Evaluates an Expression as Python would, but with integers of 64 bits.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <compare>

#include "formats/kernels/expression_tree.hpp"
#include "problem/integer_operators.hpp"

namespace warpfold {
namespace {

// An error with the term's place.
[[noreturn]] void fail_arithmetic(const Snippet& snippet, std::size_t offset,
                                  const std::string& why) try {
  snippet.fail_at(offset, why);
} catch (const InputError& error) {
  throw ArithmeticError(error.what());
}

class TermEvaluator {
 public:
  TermEvaluator(const Snippet& snippet, const Expression::Lookup& lookup, std::int64_t most_steps)
      : snippet_(snippet), lookup_(lookup), most_steps_(most_steps) {}

  Value evaluate(const Term& term) {
    spend(term, 1);
    const auto operand = [&](std::size_t i) { return evaluate(term.operands[i]); };
    switch (term.kind) {
      case Kind::constant: return term.value;
      case Kind::variable: return lookup_(term.item);
      case Kind::local: return locals_[term.item];
      case Kind::identity: return operand(0);
      case Kind::list: return Value::list(items(term));
      case Kind::comprehension: return comprehension(term);
      case Kind::subscript: return subscript(term, operand(0), integer(term, operand(1)));
      case Kind::conditional: return operand(operand(1).is_true() ? 0 : 2);
      case Kind::logical_not: return {operand(0).is_true() ? 0 : 1};
      case Kind::logical_or:
      case Kind::logical_and: {
        Value first = operand(0);
        return first.is_true() == (term.kind == Kind::logical_or) ? first : operand(1);
      }
      case Kind::chain: return {chain(term) ? 1 : 0};
      case Kind::min:
      case Kind::max: return extreme(term);
      case Kind::range: return range(term);
      case Kind::len: return {std::ssize(list(term, operand(0)))};
      default: break;
    }
    const Value left = operand(0);
    return term.operands.size() == 1 ? unary(term, left) : binary(term, left, operand(1));
  }

 private:
  using Kind = Term::Kind;

  [[noreturn]] void undefined(const Term& term, const std::string& why) const {
    fail_arithmetic(snippet_, term.offset, why);
  }

  void spend(const Term& term, std::int64_t steps) {
    steps_ += steps;
    if (steps_ <= most_steps_) return;
    snippet_.fail_at(
        term.offset,
        fmt::format("the expression takes too long; the limit is {} steps", most_steps_));
  }

  [[noreturn]] void wrong_type(const Term& term, std::string_view wanted,
                               const Value& value) const {
    snippet_.fail_at(term.offset, fmt::format("this takes {}, not {}", wanted, value.text()));
  }

  double real(const Term& term, const Value& value) const {
    if (!value.is_number()) wrong_type(term, "a number", value);
    return value.number();
  }

  std::int64_t integer(const Term& term, const Value& value) const {
    if (value.integer() == nullptr) wrong_type(term, "an integer", value);
    return *value.integer();
  }

  const std::vector<Value>& list(const Term& term, const Value& value) const {
    if (value.items() == nullptr) wrong_type(term, "a list", value);
    return *value.items();
  }

  Value item(const Term& term) {
    Value value = evaluate(term);
    if (value.items() != nullptr) wrong_type(term, "a number or a word", value);
    return value;
  }

  std::vector<Value> items(const Term& term) {
    std::vector<Value> all;
    for (const Term& operand : term.operands) all.push_back(item(operand));
    return all;
  }

  Value comprehension(const Term& term) {
    const Value source = evaluate(term.operands[1]);
    std::vector<Value> all;
    for (const Value& each : list(term, source)) {
      locals_.push_back(each);
      if (evaluate(term.operands[2]).is_true()) all.push_back(item(term.operands[0]));
      locals_.pop_back();
    }
    return Value::list(std::move(all));
  }

  Value subscript(const Term& term, const Value& source, std::int64_t position) const {
    const std::vector<Value>& all = list(term, source);
    if (position < -std::ssize(all) || position >= std::ssize(all)) {
      undefined(term, fmt::format("a list of {} has no item {}", all.size(), position));
    }
    return all[position < 0 ? position + std::ssize(all) : position];
  }

  Value range(const Term& term) {
    std::vector<std::int64_t> given;
    for (const Value& value : items(term)) given.push_back(integer(term, value));
    if (given.size() == 1) given.insert(given.begin(), 0);
    const std::int64_t step = given.size() == 3 ? given[2] : 1;
    if (step == 0) undefined(term, "a range's step is 0");
    std::vector<Value> all;
    for (std::int64_t i = given[0]; step > 0 ? i < given[1] : i > given[1];) {
      spend(term, 1);
      all.push_back({i});
      if (__builtin_add_overflow(i, step, &i)) break;
    }
    return Value::list(std::move(all));
  }

  Value extreme(const Term& term) {
    const Value source =
        term.operands.size() == 1 ? evaluate(term.operands[0]) : Value::list(items(term));
    const std::vector<Value>& all = list(term, source);
    if (all.empty()) undefined(term, "the list is empty");
    spend(term, std::ssize(all));
    const auto less = [&](const Value& a, const Value& b) { return order(term, a, b) < 0; };
    return term.kind == Kind::min ? std::ranges::min(all, less) : std::ranges::max(all, less);
  }

  std::partial_ordering order(const Term& term, const Value& a, const Value& b) const {
    if (a.integer() != nullptr && b.integer() != nullptr) return *a.integer() <=> *b.integer();
    return real(term, a) <=> real(term, b);
  }

  bool equals(const Term& term, const Value& a, const Value& b) const {
    const auto *first = std::get_if<Value::Word>(&a.held),
               *second = std::get_if<Value::Word>(&b.held);
    if (first == nullptr && second == nullptr) return order(term, a, b) == 0;
    return first != nullptr && second != nullptr && **first == **second;
  }

  bool relates(const Term& term, const Value& a, const Value& b) {
    switch (term.relation) {
      case Kind::less: return order(term, a, b) < 0;
      case Kind::less_equal: return order(term, a, b) <= 0;
      case Kind::greater: return order(term, a, b) > 0;
      case Kind::greater_equal: return order(term, a, b) >= 0;
      case Kind::equal: return equals(term, a, b);
      case Kind::not_equal: return !equals(term, a, b);
      default: break;
    }
    spend(term, std::ssize(list(term, b)));
    const auto is_it = [&](const Value& each) { return equals(term, a, each); };
    return std::ranges::any_of(list(term, b), is_it) == (term.relation == Kind::in);
  }

  bool chain(const Term& term) {
    Value left = evaluate(term.operands[0]);
    for (std::size_t i = 1; i < term.operands.size(); ++i) {
      Value right = evaluate(term.operands[i]);
      if (!relates(term.operands[i], left, right)) return false;
      left = std::move(right);
    }
    return true;
  }

  Value finite(const Term& term, double result) const {
    if (!std::isfinite(result)) undefined(term, "the result is not a finite number");
    return {result};
  }

  Value truncated(const Term& term, double result) const {
    if (!(std::abs(result) < 0x1p63)) undefined(term, "the result does not fit 64 bits");
    return {static_cast<std::int64_t>(result)};
  }

  Value unary(const Term& term, const Value& value) const {
    const double x = real(term, value);
    if (term.kind == Kind::to_float) return {x};
    if (term.kind == Kind::log2) return finite(term, std::log2(x));
    if (term.kind == Kind::negate || (term.kind == Kind::abs && x < 0)) {
      return value.integer() != nullptr ? on_wholes(term, Kind::subtract, 0, *value.integer())
                                        : Value{-x};
    }
    if (term.kind == Kind::abs || value.integer() != nullptr) return value;
    return truncated(term, term.kind == Kind::ceil    ? std::ceil(x)
                           : term.kind == Kind::floor ? std::floor(x)
                                                      : x);
  }

  Value on_wholes(const Term& term, Kind kind, std::int64_t x, std::int64_t y) const {
    std::int64_t result = 1;
    bool overflows = false;
    if ((kind == Kind::shift_left || kind == Kind::shift_right) && y < 0)
      undefined(term, "the shift is negative");
    switch (kind) {
      case Kind::add: overflows = __builtin_add_overflow(x, y, &result); break;
      case Kind::subtract: overflows = __builtin_sub_overflow(x, y, &result); break;
      case Kind::multiply: overflows = __builtin_mul_overflow(x, y, &result); break;
      case Kind::floor_divide: return {floor_divide(x, y)};
      case Kind::cdiv: return {floor_divide(x, y) + (modulo(x, y) != 0 ? 1 : 0)};
      case Kind::modulo: return {modulo(x, y)};
      case Kind::bit_or: return {x | y};
      case Kind::bit_xor: return {x ^ y};
      case Kind::bit_and: return {x & y};
      case Kind::shift_right: return {shift_right(x, y)};
      case Kind::shift_left:
        result = shift_left(x, y);
        overflows = shift_right(result, y) != x;
        break;
      default:  // A power, by squaring.
        for (; y > 0 && !overflows; y /= 2) {
          overflows = (y % 2 == 1 && __builtin_mul_overflow(result, x, &result)) ||
                      (y > 1 && __builtin_mul_overflow(x, x, &x));
        }
    }
    if (overflows) undefined(term, "the result does not fit 64 bits");
    return {result};
  }

  Value binary(const Term& term, const Value& a, const Value& b) {
    const Kind kind = term.kind;
    if (kind == Kind::add && a.items() != nullptr) {
      std::vector<Value> all = *a.items();
      all.insert(all.end(), list(term, b).begin(), list(term, b).end());
      spend(term, std::ssize(all));
      return Value::list(std::move(all));
    }
    const double x = real(term, a), y = real(term, b);
    const bool divides = kind == Kind::divide || kind == Kind::floor_divide ||
                         kind == Kind::modulo || kind == Kind::cdiv;
    if (divides && y == 0) undefined(term, "this divides by zero");
    if (kind == Kind::divide) return finite(term, x / y);
    if (a.integer() != nullptr && b.integer() != nullptr && (kind != Kind::power || y >= 0)) {
      return on_wholes(term, kind, *a.integer(), *b.integer());
    }
    switch (kind) {
      case Kind::add: return finite(term, x + y);
      case Kind::subtract: return finite(term, x - y);
      case Kind::multiply: return finite(term, x * y);
      case Kind::floor_divide: return finite(term, floor_divide(x, y));
      case Kind::modulo: return finite(term, modulo(x, y));
      case Kind::power: return finite(term, std::pow(x, y));
      case Kind::cdiv: return truncated(term, std::ceil(x / y));
      default: wrong_type(term, "an integer", a.integer() == nullptr ? a : b);
    }
  }

  const Snippet& snippet_;
  const Expression::Lookup& lookup_;
  std::int64_t most_steps_;
  std::int64_t steps_ = 0;
  std::vector<Value> locals_;
};

}  // namespace

const std::vector<Value>* Value::items() const {
  const List* list = std::get_if<List>(&held);
  return list != nullptr ? list->get() : nullptr;
}

double Value::number() const {
  return integer() != nullptr ? static_cast<double>(*integer()) : std::get<double>(held);
}

bool Value::is_true() const {
  if (is_number()) return number() != 0;
  return items() != nullptr ? !items()->empty() : !std::get<Word>(held)->empty();
}

std::string Value::text() const {
  if (integer() != nullptr) return std::to_string(*integer());
  if (items() != nullptr) return "a list";
  if (!is_number()) return *std::get<Word>(held);
  const std::string digits = fmt::to_string(number());
  return digits.find_first_of(".en") == digits.npos ? digits + ".0" : digits;
}

const Snippet& Expression::snippet() const { return parsed_->snippet; }
const std::vector<int>& Expression::variables() const { return parsed_->variables; }

Value Expression::evaluate(const Lookup& lookup, std::int64_t most_steps) const {
  return TermEvaluator(parsed_->snippet, lookup, most_steps).evaluate(parsed_->root);
}

std::int64_t Expression::whole(const Lookup& lookup, std::int64_t most_steps) const {
  const Value value = evaluate(lookup, most_steps);
  if (value.integer() != nullptr) return *value.integer();
  const std::string why =
      fmt::format("'{}' is {}, not a whole number", snippet().text, value.text());
  if (!value.is_number()) snippet().fail_at(0, why);
  const double number = value.number();
  if (number != std::trunc(number) || std::abs(number) >= 0x1p63)
    fail_arithmetic(snippet(), 0, why);
  return static_cast<std::int64_t>(number);
}

}  // namespace warpfold
