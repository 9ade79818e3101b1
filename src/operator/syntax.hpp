#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

// The parser of the expressions in an operator file: tensor declarations, formulas and constraints.
namespace warpfold {

inline constexpr int kMaxExpressionDepth = 200;

// A string from a file, with the position of its first character, for error messages.
struct Snippet {
  std::string text;
  std::string file;
  int line = 1;
  int column = 1;
  // The string as it is written in the file, if escapes make that differ from `text`.
  std::string escaped;

  // Throws InputError("file:line:column: message") for the character at `offset`.
  [[noreturn]] void fail_at(std::size_t offset, const std::string& message) const;
};

// A node of the syntax tree. Formulas and the space's constraints share this grammar.
struct Syntax {
  enum class Kind {
    number,
    string,
    name,
    unary,  // `text` is the operator; `and`, `or` and `not` are spelled &&, || and !.
    binary,
    call,       // text(children)
    reduction,  // text(the first `heads` children: the others)
    subscript,  // text[children]
    split,      // (g c), with a child for each part
    rest,       // s..., with the name as its child
    segment,    // e in offsets[i], with a child for each side
  };
  Kind kind = Kind::name;
  std::string text;
  std::size_t offset = 0;
  std::vector<Syntax> children;
  int depth = 1;
  std::size_t heads = 0;
};

// `target[: type] [= value]`, which covers both "mask[m, n]: bool" and "y[m] = sum(n: x[m, n])".
struct Statement {
  Syntax target;
  std::optional<Syntax> type;
  std::optional<Syntax> value;
  std::vector<Syntax> further;  // The other targets of "a[m], b[m] = ...".
};

Syntax parse_expression(const Snippet& snippet);
Statement parse_statement(const Snippet& snippet);

}  // namespace warpfold
