#pragma once

#include <fmt/format.h>

#include <span>
#include <string>
#include <string_view>

#include "backends/source/dialect.hpp"
#include "ir/ir.hpp"

// How values are spelt.
namespace warpfold::source {

// From the tightest. `loose` stands for all the operators whose order readers do not remember.
enum class Binding { primary, unary, product, sum, comparison, loose };

struct Expression {
  std::string text;
  Binding binding = Binding::primary;

  // In parentheses, if it binds less tightly than `loosest`.
  std::string within(Binding loosest) const { return binding > loosest ? "(" + text + ")" : text; }
};

// Throws a CompileError, naming `feature`, if the dialect has no such pattern.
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

// For the operations that depend on their operands alone. `from` is the first operand's type.
Expression apply(const Dialect& dialect, const ir::Compute& compute, ir::Type from, ir::Type to,
                 std::span<const Expression> operands);

}  // namespace warpfold::source
