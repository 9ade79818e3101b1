#include "operator/syntax.hpp"

#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>
#include <string_view>

#include "base/error.hpp"

namespace warpfold {
namespace {

using Kind = Syntax::Kind;

struct Token {
  enum class Type { end, number, string, name, symbol };
  Type type = Type::end;
  std::string text;
  std::size_t offset = 0;
};

constexpr int kNotPrecedence = 3;
constexpr int kComparisonPrecedence = 4;
constexpr int kSignPrecedence = 11;

int precedence(const Token& token) {
  const std::string& op = token.text;
  if (token.type != Token::Type::symbol) return 0;
  if (op == "||") return 1;
  if (op == "&&") return 2;
  if (op == "<" || op == "<=" || op == ">" || op == ">=" || op == "==" || op == "!=") {
    return kComparisonPrecedence;
  }
  if (op == "|") return 5;
  if (op == "^") return 6;
  if (op == "&") return 7;
  if (op == "<<" || op == ">>") return 8;
  if (op == "+" || op == "-") return 9;
  return op == "*" || op == "/" || op == "//" || op == "%" ? 10 : 0;
}

bool is_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

// A dot between two words is part of the name, as in a.count.
std::size_t name_length(std::string_view text) {
  std::size_t end = 0;
  while (end < text.size() && (is_word(text[end]) || (text[end] == '.' && end + 1 < text.size() &&
                                                      is_word(text[end + 1])))) {
    ++end;
  }
  return end;
}

class Parser {
 public:
  explicit Parser(const Snippet& snippet) : snippet_(snippet) { advance(); }

  Syntax expression(int least = 1) {
    if (++nesting_ > kMaxExpressionDepth) too_deep(token_.offset);
    Syntax left = operand();
    while (precedence(token_) >= least) {
      const Token op = advance();
      left = make(Kind::binary, op, std::move(left), expression(precedence(op) + 1));
      if (precedence(op) == kComparisonPrecedence && precedence(token_) == kComparisonPrecedence) {
        snippet_.fail_at(token_.offset, "comparisons do not chain; join them with 'and'");
      }
    }
    --nesting_;
    return left;
  }

  Statement statement() {
    if (token_.type != Token::Type::name) expected("a name");
    Statement result{operand()};
    while (accept(",")) result.further.push_back(operand());
    if (accept(":")) result.type = operand();
    if (accept("=")) result.value = expression();
    return result;
  }

  void finish() const {
    if (token_.type != Token::Type::end) expected("an operator or the end");
  }

 private:
  Syntax operand() {
    const Token first = token_;
    if (accept("-")) return make(Kind::unary, first, expression(kSignPrecedence));
    if (accept("+")) return expression(kSignPrecedence);
    if (accept("!")) return make(Kind::unary, first, expression(kNotPrecedence));
    if (accept("(")) {
      Syntax inner = expression();
      if (inner.kind == Kind::name && token_.type == Token::Type::name) {
        inner = make(Kind::split, first, std::move(inner));
        while (token_.type == Token::Type::name) adopt(inner, make(Kind::name, advance()));
      }
      expect(")");
      return inner;
    }
    if (first.type == Token::Type::symbol || first.type == Token::Type::end) expected("a value");
    advance();
    if (first.type != Token::Type::name) {
      return make(first.type == Token::Type::number ? Kind::number : Kind::string, first);
    }
    Syntax result = make(Kind::name, first);
    if (accept("...")) return make(Kind::rest, first, std::move(result));
    if (accept("[")) {
      result.kind = Kind::subscript;
      list(result, "]");
      expect("]");
    } else if (accept("(")) {
      result.kind = Kind::call;
      list(result, ")");
      if (accept(":")) {
        result.kind = Kind::reduction;
        result.heads = result.children.size();
        do {
          adopt(result, expression());
        } while (accept(","));
      }
      expect(")");
    }
    return result;
  }

  void list(Syntax& parent, std::string_view closer) {
    while (!at(closer)) {
      const Token first = token_;
      Syntax item = expression();
      if (token_.type == Token::Type::name && token_.text == "in") {
        advance();
        item = make(Kind::segment, first, std::move(item), expression());
      }
      adopt(parent, std::move(item));
      if (!accept(",")) break;
    }
  }

  template <typename... Children>
  Syntax make(Kind kind, const Token& token, Children... children) const {
    Syntax node{kind, token.text, token.offset};
    (adopt(node, std::move(children)), ...);
    return node;
  }

  void adopt(Syntax& parent, Syntax child) const {
    parent.depth = std::max(parent.depth, child.depth + 1);
    if (parent.depth > kMaxExpressionDepth) too_deep(parent.offset);
    parent.children.push_back(std::move(child));
  }

  bool at(std::string_view symbol) const {
    return token_.type == Token::Type::symbol && token_.text == symbol;
  }

  bool accept(std::string_view symbol) {
    if (!at(symbol)) return false;
    advance();
    return true;
  }

  void expect(std::string_view symbol) {
    if (!accept(symbol)) expected(fmt::format("'{}'", symbol));
  }

  [[noreturn]] void expected(std::string_view what) const {
    const bool end = token_.type == Token::Type::end;
    snippet_.fail_at(token_.offset, fmt::format("expected {}, found {}", what,
                                                end ? "the end" : "'" + token_.text + "'"));
  }

  [[noreturn]] void too_deep(std::size_t offset) const {
    snippet_.fail_at(offset, fmt::format("the expression is too deep; the limit is {} levels",
                                         kMaxExpressionDepth));
  }

  Token advance() { return std::exchange(token_, scan()); }

  Token scan() {
    const std::string_view text = snippet_.text;
    next_ = std::min(text.find_first_not_of(" \t\r\n", next_), text.size());
    const std::string_view rest = text.substr(next_);
    const auto take = [&](Token::Type type, std::size_t length) {
      return Token{type, std::string(rest.substr(0, length)), std::exchange(next_, next_ + length)};
    };
    if (rest.empty()) return take(Token::Type::end, 0);
    if (rest.starts_with("...")) return take(Token::Type::symbol, 3);

    if (std::isdigit(static_cast<unsigned char>(rest[0])) != 0 || rest[0] == '.') {
      double value = 0;
      const auto [end, error] = std::from_chars(rest.begin(), rest.end(), value);
      if (error != std::errc{} || (end != rest.end() && (is_word(*end) || *end == '.'))) {
        snippet_.fail_at(next_, "this is not a number that fits a double");
      }
      return take(Token::Type::number, end - rest.begin());
    }
    if (is_word(rest[0])) {
      Token word = take(Token::Type::name, name_length(rest));
      for (const auto& [spelling, symbol] : {std::pair{"and", "&&"}, {"or", "||"}, {"not", "!"}}) {
        if (word.text == spelling) return {Token::Type::symbol, symbol, word.offset};
      }
      return word;
    }
    if (rest[0] == '"' || rest[0] == '\'') {
      const std::size_t close = rest.find(rest[0], 1);
      if (close == std::string_view::npos) snippet_.fail_at(next_, "this quote is never closed");
      Token quoted = take(Token::Type::string, close + 1);
      quoted.text = rest.substr(1, close - 1);
      return quoted;
    }
    if (rest.starts_with("**")) {
      snippet_.fail_at(next_,
                       "there is no power operator; write x * x or, in a formula, pow(x, y)");
    }
    for (const std::string_view pair : {"<=", ">=", "==", "!=", "&&", "||", "//", "<<", ">>"}) {
      if (rest.starts_with(pair)) return take(Token::Type::symbol, 2);
    }
    if (std::string_view("+-*/%&|^<>=!()[],:").find(rest[0]) == std::string_view::npos) {
      const auto continues = [](char c) { return (c & 0xc0) == 0x80; };
      const auto* end = std::ranges::find_if_not(rest.substr(1), continues);
      snippet_.fail_at(next_,
                       fmt::format("unexpected character '{}'", std::string(rest.begin(), end)));
    }
    return take(Token::Type::symbol, 1);
  }

  const Snippet& snippet_;
  Token token_;
  std::size_t next_ = 0;
  int nesting_ = 0;
};

// How many characters of a TOML string as `written` lie before byte `offset` of its value, `text`.
std::size_t written_offset(std::string_view written, std::string_view text, std::size_t offset) {
  std::size_t at = 0;
  for (std::size_t decoded = 0; at + 1 < written.size();) {
    const bool escape = written[at] == '\\';
    const char next = written[at + 1];
    if (escape && std::isspace(static_cast<unsigned char>(next)) != 0) {
      at = written.find_first_not_of(" \t\r\n", at + 1);  // A line is continued.
      if (at == std::string_view::npos) break;
    } else if (decoded >= std::min(offset, text.size())) {
      break;
    } else if (escape) {
      at += next == 'u' ? 6 : next == 'U' ? 10 : 2;
      decoded += std::max(1, std::countl_one(static_cast<unsigned char>(text[decoded])));
    } else {
      decoded += written[at++] == text[decoded] ? 1 : 0;  // The CR of a line break is dropped.
    }
  }
  return at;
}

}  // namespace

void Snippet::fail_at(std::size_t offset, const std::string& message) const {
  if (!escaped.empty()) offset = written_offset(escaped, text, offset);
  const std::string_view before =
      std::string_view(escaped.empty() ? text : escaped).substr(0, offset);
  const std::size_t newline = before.rfind('\n');
  fail("{}:{}:{}: {}", file, line + std::ranges::count(before, '\n'),
       newline == std::string_view::npos ? column + offset : offset - newline, message);
}

Syntax parse_expression(const Snippet& snippet) {
  Parser parser(snippet);
  Syntax result = parser.expression();
  parser.finish();
  return result;
}

Statement parse_statement(const Snippet& snippet) {
  Parser parser(snippet);
  Statement result = parser.statement();
  parser.finish();
  return result;
}

}  // namespace warpfold
