#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/error.hpp"
#include "operator/syntax.hpp"

// The expressions of kernel files and T1 files: a subset of Python, with numbers, words, lists and
// comprehensions. They are parsed and evaluated here, and nothing in them is ever executed.
namespace warpfold {

inline constexpr std::size_t kMostExpressionBytes = 65536;
// The operations and list elements of one evaluation: of a knob's values, and of anything that is
// evaluated again for each config or element.
inline constexpr std::int64_t kMostStepsOnce = 1'000'000;
inline constexpr std::int64_t kMostStepsEach = 4096;

// A truth value is the integer 0 or 1. A list holds no lists.
struct Value {
  using Word = std::shared_ptr<const std::string>;
  using List = std::shared_ptr<const std::vector<Value>>;
  std::variant<std::int64_t, double, Word, List> held;

  static Value word(std::string text) {
    return {std::make_shared<const std::string>(std::move(text))};
  }
  static Value list(std::vector<Value> items) {
    return {std::make_shared<const std::vector<Value>>(std::move(items))};
  }

  const std::int64_t* integer() const { return std::get_if<std::int64_t>(&held); }
  const std::vector<Value>* items() const;
  bool is_number() const { return held.index() < 2; }
  double number() const;  // It must be one.
  bool is_true() const;
  std::string text() const;  // As C would read it: "4", "0.5", "1.0", or the word.
};

// An operation had no result for its numbers, as in a division by zero.
class ArithmeticError : public InputError {
 public:
  using InputError::InputError;
};

// What the names in an expression mean.
struct NameScope {
  std::map<std::string, int> variables;  // Each with the number that `evaluate` asks for it by.
  std::map<std::string, Value> constants;
};

// Copies share the parsed form. Every error is an InputError with the file, line and column.
class Expression {
 public:
  using Lookup = std::function<const Value&(int variable)>;

  Expression(const Snippet& snippet, const NameScope& names);

  const Snippet& snippet() const;
  const std::vector<int>& variables() const;  // Those that it reads.

  Value evaluate(const Lookup& lookup = {}, std::int64_t most_steps = kMostStepsEach) const;
  // The same, for a whole number. A fraction is an ArithmeticError.
  std::int64_t whole(const Lookup& lookup = {}, std::int64_t most_steps = kMostStepsEach) const;

  struct Parsed;

 private:
  std::shared_ptr<const Parsed> parsed_;
};

}  // namespace warpfold
