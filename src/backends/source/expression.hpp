#pragma once

#include <fmt/format.h>

#include <span>
#include <string>
#include <string_view>

#include "backends/source/dialect.hpp"
#include "ir/ir.hpp"

// Writes types, literals and operations as C expressions, with parentheses where precedence needs
// them.
namespace warpfold::source {

// Operator precedence, tightest first. `loose` groups the bitwise, logical and conditional
// operators, whose order readers do not remember.
enum class Binding { primary, unary, product, sum, comparison, loose };

struct Expression {
  std::string text;
  Binding binding = Binding::primary;

  // In parentheses, if it binds less tightly than `loosest`.
  std::string within(Binding loosest) const { return binding > loosest ? "(" + text + ")" : text; }
};

// Returns `pattern`. If it is empty, throws a CompileError that says the language lacks `feature`.
std::string_view need(const Dialect& dialect, std::string_view pattern, std::string_view feature);

template <typename... Args>
std::string filled(std::string_view pattern, const Args&... args) {
  return fmt::vformat(pattern, fmt::make_format_args(args...));
}

std::string value_type(const Dialect& dialect, ir::Type type);
std::string memory_type(const Dialect& dialect, ir::Type type);  // Here a bool is a byte.

Expression literal(const Dialect& dialect, ir::Type type, std::int64_t integer, double real);
Expression convert(std::string_view type, const Expression& value);
Expression lane_of(const Dialect& dialect, ir::Type type, const Expression& vector, int lane);
Expression pack(const Dialect& dialect, ir::Type type, std::span<const Expression> lanes);

// Writes an operation whose result depends only on its operands. `from` is the first operand's
// type.
Expression apply(const Dialect& dialect, const ir::Compute& compute, ir::Type from, ir::Type to,
                 std::span<const Expression> operands);

}  // namespace warpfold::source
