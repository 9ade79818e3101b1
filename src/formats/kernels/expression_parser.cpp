// Parses an Expression, with Python's grammar and precedence. `&&`, `||` and `!` are taken too, as
// in an operator's constraints.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <span>

#include "base/suggest.hpp"
#include "formats/kernels/expression_tree.hpp"

namespace warpfold {
namespace {

class ExpressionParser {
 public:
  explicit ExpressionParser(const Snippet& snippet) : snippet_(snippet), text_(snippet.text) {}

  Term parse() {
    if (text_.size() > kMostExpressionBytes) {
      refuse(fmt::format("the expression is too long; the limit is {} characters",
                         kMostExpressionBytes));
    }
    advance();
    Term term = conditional();
    if (!token_.empty()) refuse(fmt::format("unexpected '{}'", token_));
    return term;
  }

 private:
  using Kind = Term::Kind;
  struct Infix {
    std::string_view token;
    int level;
    Kind kind;
  };
  struct Function {
    std::string_view name;
    Kind kind;
    std::size_t least;
    std::size_t most;
  };

  enum Level {
    kOr,
    kAnd,
    kNot,
    kComparison,
    kBitOr,
    kBitXor,
    kBitAnd,
    kShift,
    kSum,
    kProduct,
    kSign
  };
  static constexpr int kMostNesting = 50;
  static constexpr auto kInfixes = std::to_array<Infix>(
      {{"or", kOr, Kind::logical_or},     {"||", kOr, Kind::logical_or},
       {"and", kAnd, Kind::logical_and},  {"&&", kAnd, Kind::logical_and},
       {"<", kComparison, Kind::less},    {"<=", kComparison, Kind::less_equal},
       {">", kComparison, Kind::greater}, {">=", kComparison, Kind::greater_equal},
       {"==", kComparison, Kind::equal},  {"!=", kComparison, Kind::not_equal},
       {"in", kComparison, Kind::in},     {"not", kComparison, Kind::not_in},
       {"|", kBitOr, Kind::bit_or},       {"^", kBitXor, Kind::bit_xor},
       {"&", kBitAnd, Kind::bit_and},     {"<<", kShift, Kind::shift_left},
       {">>", kShift, Kind::shift_right}, {"+", kSum, Kind::add},
       {"-", kSum, Kind::subtract},       {"*", kProduct, Kind::multiply},
       {"/", kProduct, Kind::divide},     {"//", kProduct, Kind::floor_divide},
       {"%", kProduct, Kind::modulo}});
  static constexpr auto kFunctions = std::to_array<Function>({{"min", Kind::min, 1, SIZE_MAX},
                                                              {"max", Kind::max, 1, SIZE_MAX},
                                                              {"abs", Kind::abs, 1, 1},
                                                              {"ceil", Kind::ceil, 1, 1},
                                                              {"floor", Kind::floor, 1, 1},
                                                              {"cdiv", Kind::cdiv, 2, 2},
                                                              {"log2", Kind::log2, 1, 1},
                                                              {"pow", Kind::power, 2, 2},
                                                              {"int", Kind::to_int, 1, 1},
                                                              {"float", Kind::to_float, 1, 1},
                                                              {"range", Kind::range, 1, 3},
                                                              {"len", Kind::len, 1, 1},
                                                              {"list", Kind::identity, 1, 1},
                                                              {"size", Kind::identity, 1, 1}});

  static bool is_digit(char c) { return c >= '0' && c <= '9'; }
  static bool is_letter(char c) {
    return std::isalpha(static_cast<unsigned char>(c)) != 0 || c == '_';
  }

  [[noreturn]] void refuse(const std::string& message) const { snippet_.fail_at(at_, message); }

  void advance() {
    at_ = std::min(text_.find_first_not_of(" \t\r\n", at_ + token_.size()), text_.size());
    const std::string_view rest = text_.substr(at_);
    if (rest.empty()) return void(token_ = {});
    std::size_t length = 1;
    if (const bool numeric = is_digit(rest[0]) || rest[0] == '.'; numeric || is_letter(rest[0])) {
      const auto continues = [&](char c, char before) {
        return is_letter(c) || is_digit(c) || c == '.' ||
               (numeric && !rest.starts_with("0x") && (c == '-' || c == '+') &&
                (before == 'e' || before == 'E'));
      };
      while (length < rest.size() && continues(rest[length], rest[length - 1])) ++length;
    } else if (rest[0] == '\'' || rest[0] == '"') {
      length = rest.find(rest[0], 1);
      if (length++ == rest.npos) refuse("this quote is not closed");
    } else if (static_cast<unsigned char>(rest[0]) > 127) {
      refuse("this character is not ASCII; type quotes and signs in their plain forms");
    } else {
      for (const char* pair : {"**", "//", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"}) {
        if (rest.starts_with(pair)) length = 2;
      }
    }
    token_ = rest.substr(0, length);
  }

  bool accept(std::string_view token) {
    if (token_ != token) return false;
    advance();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse(fmt::format("expected '{}'", token));
  }

  void add(Term& term, Term operand) const {
    term.depth = std::max(term.depth, operand.depth + 1);
    if (term.depth > kMaxExpressionDepth) refuse("the expression is nested too deeply");
    term.operands.push_back(std::move(operand));
  }

  Term make(Kind kind, std::size_t offset, auto&&... operands) const {
    Term term{kind, offset};
    (add(term, std::forward<decltype(operands)>(operands)), ...);
    return term;
  }

  // Every recursion that the text drives goes through here.
  Term nested(const auto& parse) {
    if (++nesting_ > kMostNesting) refuse("the expression is nested too deeply");
    Term term = parse();
    --nesting_;
    return term;
  }

  Term conditional() {
    return nested([&] {
      Term value = infix(kOr);
      const std::size_t offset = at_;
      if (!accept("if")) return value;
      Term condition = infix(kOr);
      expect("else");
      return make(Kind::conditional, offset, std::move(value), std::move(condition), conditional());
    });
  }

  Term infix(int level) {
    if (level == kSign) return sign();
    if (const std::size_t offset = at_; level == kNot && (accept("not") || accept("!"))) {
      return make(Kind::logical_not, offset, nested([&] { return infix(kNot); }));
    }
    Term left = infix(level + 1);
    for (bool is_first = true;; is_first = false) {
      const auto* found = std::ranges::find(kInfixes, token_, &Infix::token);
      if (found == kInfixes.end() || found->level != level) return left;
      const std::size_t offset = at_;
      advance();
      if (found->kind == Kind::not_in) expect("in");
      Term right = infix(level + 1);
      if (level != kComparison) {
        left = make(found->kind, offset, std::move(left), std::move(right));
        continue;
      }
      if (is_first) left = make(Kind::chain, offset, std::move(left));
      right.relation = found->kind;
      add(left, std::move(right));
    }
  }

  Term sign() {
    const std::size_t offset = at_;
    const auto operand = [&] { return nested([&] { return sign(); }); };
    if (accept("-")) return make(Kind::negate, offset, operand());
    if (accept("+")) return operand();
    Term term = atom();
    while (accept("[")) {
      term = make(Kind::subscript, offset, std::move(term), conditional());
      expect("]");
    }
    if (accept("**")) return make(Kind::power, offset, std::move(term), operand());
    return term;
  }

  // What follows an opening bracket: items, or a comprehension. `is_plain` is set for one item with
  // no comma.
  Term sequence(std::string_view closer, bool& is_plain) {
    Term list{Kind::list, at_};
    is_plain = false;
    while (!accept(closer)) {
      Term item = conditional();
      if (list.operands.empty() && accept("for")) return comprehension(std::move(item), closer);
      add(list, std::move(item));
      if (accept(",")) continue;
      is_plain = list.operands.size() == 1;
      expect(closer);
      break;
    }
    return list;
  }

  Term comprehension(Term item, std::string_view closer) {
    if (token_.empty() || !is_letter(token_[0])) refuse("expected a name");
    Term term = make(Kind::comprehension, at_, std::move(item));
    term.name = token_;
    advance();
    expect("in");
    const auto part = [&] { return nested([&] { return infix(kOr); }); };
    add(term, part());
    add(term, accept("if") ? part() : Term{.value = {1}});
    expect(closer);
    return term;
  }

  Value number() const {
    const bool is_hex = token_.starts_with("0x");
    std::int64_t whole = 0;
    const auto [stop, error] =
        std::from_chars(token_.begin() + (is_hex ? 2 : 0), token_.end(), whole, is_hex ? 16 : 10);
    if (stop == token_.end()) {
      if (error != std::errc()) refuse(fmt::format("'{}' is no integer of 64 bits", token_));
      return {whole};
    }
    double real = 0;
    const auto read = std::from_chars(token_.begin(), token_.end(), real);
    if (read.ptr != token_.end() || read.ec != std::errc())
      refuse(fmt::format("'{}' is not a number", token_));
    return {real};
  }

  Term call(std::string_view name, std::size_t offset) {
    if (name.starts_with("math.")) name.remove_prefix(name.find('.') + 1);
    const auto* function = std::ranges::find(kFunctions, name, &Function::name);
    if (function == kFunctions.end()) {
      std::vector<std::string_view> names;
      for (const Function& each : kFunctions) names.push_back(each.name);
      snippet_.fail_at(
          offset, fmt::format("unknown function '{}'; there are {}", name, fmt::join(names, ", ")));
    }
    bool is_plain = false;
    Term term = sequence(")", is_plain);
    if (term.kind == Kind::comprehension) term = make(Kind::list, offset, std::move(term));
    if (term.operands.size() < function->least || term.operands.size() > function->most) {
      snippet_.fail_at(offset,
                       fmt::format("{} does not take {} arguments", name, term.operands.size()));
    }
    term.kind = function->kind;
    term.offset = offset;
    return term;
  }

  Term atom() {
    const std::string_view token = token_;
    Term term{.offset = at_};
    if (token.empty()) refuse("the expression ends too early");
    if (bool is_plain = false; accept("(") || accept("[")) {
      term = sequence(token == "(" ? ")" : "]", is_plain);
      return is_plain && token == "(" ? std::move(term.operands[0]) : std::move(term);
    }
    if (is_digit(token[0]) || token[0] == '.') {
      term.value = number();
    } else if (token[0] == '\'' || token[0] == '"') {
      term.value = Value::word(std::string(token.substr(1, token.size() - 2)));
    } else if (token == "True" || token == "true" || token == "False" || token == "false") {
      term.value = {token.ends_with("rue") ? 1 : 0};
    } else if (is_letter(token[0])) {
      term.kind = Kind::name;
      term.name = token;
    } else {
      refuse(fmt::format("unexpected '{}'", token));
    }
    advance();
    return term.kind == Kind::name && accept("(") ? call(token, term.offset) : std::move(term);
  }

  const Snippet& snippet_;
  std::string_view text_;
  std::string_view token_;
  std::size_t at_ = 0;  // Where the token starts.
  int nesting_ = 0;
};

void resolve_names(Term& term, const NameScope& names, std::vector<std::string>& locals,
                   Expression::Parsed& parsed) {
  for (std::size_t i = 0; i < term.operands.size(); ++i) {
    const bool sees_local = term.kind == Term::Kind::comprehension && i != 1;
    if (sees_local) locals.push_back(term.name);
    resolve_names(term.operands[i], names, locals, parsed);
    if (sees_local) locals.pop_back();
  }
  if (term.kind != Term::Kind::name) return;
  if (const auto local = std::find(locals.rbegin(), locals.rend(), term.name);
      local != locals.rend()) {
    term.kind = Term::Kind::local;
    term.item = static_cast<int>(locals.rend() - local) - 1;
  } else if (names.variables.contains(term.name)) {
    term.kind = Term::Kind::variable;
    parsed.variables.push_back(term.item = names.variables.at(term.name));
  } else if (names.constants.contains(term.name)) {
    term.kind = Term::Kind::constant;
    term.value = names.constants.at(term.name);
  } else {
    std::vector<std::string> known;
    for (const auto& [name, number] : names.variables) known.push_back(name);
    parsed.snippet.fail_at(
        term.offset,
        fmt::format("unknown name '{}'{}{}{}", term.name, known.empty() ? "" : "; there are ",
                    fmt::join(known, ", "), did_you_mean(term.name, known)));
  }
}

}  // namespace

Expression::Expression(const Snippet& snippet, const NameScope& names) {
  auto parsed = std::make_shared<Parsed>(Parsed{snippet, ExpressionParser(snippet).parse()});
  std::vector<std::string> locals;
  resolve_names(parsed->root, names, locals, *parsed);
  parsed_ = std::move(parsed);
}

}  // namespace warpfold
