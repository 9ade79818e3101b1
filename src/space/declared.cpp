#include "space/declared.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "base/error.hpp"
#include "problem/integer_operators.hpp"
#include "problem/text.hpp"

namespace warpfold {
namespace {

constexpr std::size_t kMostValues = 4096;  // Of one knob.
constexpr double kMostCombinations = 1e18;
// In total, since enumeration tests them very often.
constexpr std::size_t kMostConstraintBytes = 4096;

using Formula = std::function<double(const KnobValues&)>;

class Constraint {
 public:
  Constraint(const Snippet& snippet, const std::vector<Knob>& knobs,
             const std::map<std::string, double>& constants)
      : snippet_(snippet), knobs_(knobs), constants_(constants) {}

  Rule rule() {
    const Formula holds = compile(parse_expression(snippet_));
    return {Rule::Kind::illegal, last_knob_,
            fmt::format("the operator's constraint '{}' fails", snippet_.text),
            [holds](const KnobValues& s) { return holds(s) == 0; }};
  }

 private:
  static Formula constant(double value) {
    return [value](const KnobValues&) { return value; };
  }

  const Knob* worded_knob(const Syntax& syntax) const {
    const auto knob = std::ranges::find(knobs_, syntax.text, &Knob::name);
    return syntax.kind == Syntax::Kind::name && knob != knobs_.end() && !knob->words.empty()
               ? &*knob
               : nullptr;
  }

  Formula read_knob(const Syntax& syntax) {
    const std::size_t k =
        at_place(snippet_, syntax.offset, [&] { return find_knob(knobs_, syntax.text); });
    last_knob_ = std::max(last_knob_, k);
    return [k](const KnobValues& s) { return s[k]; };
  }

  Formula compile_name(const Syntax& syntax) {
    if (constants_.contains(syntax.text)) return constant(constants_.at(syntax.text));
    if (const Knob* knob = worded_knob(syntax)) {
      snippet_.fail_at(syntax.offset,
                       fmt::format("{0} is not a number; compare it, as in {0} == '{1}'",
                                   knob->name, knob->words[0]));
    }
    return read_knob(syntax);
  }

  // reduce == 'warp', either way round, and with or without the quotes.
  std::optional<Formula> compile_word_test(const Syntax& syntax) {
    if (syntax.text != "==" && syntax.text != "!=") return std::nullopt;
    for (const int side : {0, 1}) {
      const Knob* knob = worded_knob(syntax.children[side]);
      if (knob == nullptr) continue;
      const Syntax& other = syntax.children[1 - side];
      const int word = at_place(snippet_, other.offset, [&] { return knob->parse(other.text); });
      return [value = read_knob(syntax.children[side]), word, equal = syntax.text == "=="](
                 const KnobValues& s) { return (value(s) == word) == equal; };
    }
    return std::nullopt;
  }

  Formula compile_pair(const Syntax& syntax) {
    using Function = double (*)(double, double);
    static const std::map<std::string, Function> functions = {
        {"+", [](double a, double b) { return a + b; }},
        {"-", [](double a, double b) { return a - b; }},
        {"*", [](double a, double b) { return a * b; }},
        {"/", [](double a, double b) { return a / b; }},
        {"//", [](double a, double b) { return floor_divide(a, b); }},
        {"%", [](double a, double b) { return modulo(a, b); }},
        {"<<", [](double a, double b) { return on_integers(a, b, shift_left); }},
        {">>", [](double a, double b) { return on_integers(a, b, shift_right); }},
        {"&", [](double a, double b) { return on_integers(a, b, std::bit_and()); }},
        {"|", [](double a, double b) { return on_integers(a, b, std::bit_or()); }},
        {"^", [](double a, double b) { return on_integers(a, b, std::bit_xor()); }},
        {"min", [](double a, double b) { return std::min(a, b); }},
        {"max", [](double a, double b) { return std::max(a, b); }},
        {"<", [](double a, double b) -> double { return a < b; }},
        {"<=", [](double a, double b) -> double { return a <= b; }},
        {">", [](double a, double b) -> double { return a > b; }},
        {">=", [](double a, double b) -> double { return a >= b; }},
        {"==", [](double a, double b) -> double { return a == b; }},
        {"!=", [](double a, double b) -> double { return a != b; }},
        {"&&", [](double a, double b) -> double { return a != 0 && b != 0; }},
        {"||", [](double a, double b) -> double { return a != 0 || b != 0; }}};
    const auto found = functions.find(syntax.text);
    if (found == functions.end() || syntax.children.size() != 2) {
      snippet_.fail_at(syntax.offset,
                       "the functions of a constraint are min(a, b), max(a, b) and size(index)");
    }
    if (auto test = compile_word_test(syntax)) return *std::move(test);
    return [function = found->second, a = compile(syntax.children[0]),
            b = compile(syntax.children[1])](const KnobValues& s) { return function(a(s), b(s)); };
  }

  Formula compile(const Syntax& syntax) {
    switch (syntax.kind) {
      case Syntax::Kind::number: return constant(parse_number(syntax.text, "number"));
      case Syntax::Kind::name: return compile_name(syntax);
      case Syntax::Kind::unary:
        return
            [a = compile(syntax.children[0]), logical = syntax.text == "!"](const KnobValues& s) {
              return logical ? static_cast<double>(a(s) == 0) : -a(s);
            };
      case Syntax::Kind::call:
        if (syntax.text == "size" && syntax.children.size() == 1)
          return compile(syntax.children[0]);
        return compile_pair(syntax);
      case Syntax::Kind::binary: return compile_pair(syntax);
      default: snippet_.fail_at(syntax.offset, "a constraint compares knobs, sizes and numbers");
    }
  }

  const Snippet& snippet_;
  const std::vector<Knob>& knobs_;
  const std::map<std::string, double>& constants_;
  std::size_t last_knob_ = 0;
};

void collect_names(const Syntax& syntax, std::set<std::string>& names) {
  if (syntax.kind == Syntax::Kind::name) names.insert(syntax.text);
  for (const Syntax& child : syntax.children) collect_names(child, names);
}

}  // namespace

std::set<std::string> names_in(const SpaceDeclaration& declared) {
  std::set<std::string> names;
  for (const SpaceDeclaration::Knob& list : declared.knobs) names.insert(list.name.text);
  for (const Snippet& constraint : declared.constraints)
    collect_names(parse_expression(constraint), names);
  return names;
}

SpaceDeclaration without_names(SpaceDeclaration declared, const std::set<std::string>& names) {
  const auto is_named = [&](const std::string& name) { return names.contains(name); };
  std::erase_if(declared.knobs, [&](const auto& list) { return is_named(list.name.text); });
  std::erase_if(declared.constraints, [&](const Snippet& constraint) {
    return std::ranges::any_of(names_in({{}, {constraint}}), is_named);
  });
  return declared;
}

void apply_declared_space(const SpaceDeclaration& declared,
                          const std::map<std::string, double>& constants,
                          SpaceDefinition& definition) {
  Domains& domains = definition.domains;
  definition.usual = domains;
  std::vector<Rule> rules;
  for (const SpaceDeclaration::Knob& list : declared.knobs) {
    const std::size_t k =
        at_place(list.name, 0, [&] { return find_knob(definition.knobs, list.name.text); });
    const Knob& knob = definition.knobs[k];
    if (list.values.size() > kMostValues) {
      list.name.fail_at(0, fmt::format("{} has {} values; the limit is {}", knob.name,
                                       list.values.size(), kMostValues));
    }
    std::vector<int> values;
    std::vector<std::string> texts;
    for (const Snippet& value : list.values) {
      values.push_back(at_place(value, 0, [&] { return knob.parse(value.text); }));
      texts.push_back(value.text);
    }
    std::ranges::sort(values);
    values.erase(std::ranges::unique(values).begin(), values.end());
    domains[k] = values;
    rules.push_back(
        {Rule::Kind::illegal, k,
         fmt::format("the operator's [space] limits {} to {}", knob.name, fmt::join(texts, ", ")),
         [k, values](const KnobValues& s) { return !std::ranges::binary_search(values, s[k]); }});
  }
  double combinations = 1;
  for (const std::vector<int>& domain : domains) combinations *= static_cast<double>(domain.size());
  if (combinations > kMostCombinations) {
    declared.knobs.at(0).name.fail_at(
        0, fmt::format("the knobs' values make {:.0e} combinations; the limit is {:.0e}",
                       combinations, kMostCombinations));
  }
  for (std::size_t bytes = 0; const Snippet& constraint : declared.constraints) {
    bytes += constraint.text.size();
    if (bytes > kMostConstraintBytes) {
      constraint.fail_at(0, fmt::format("the constraints are too long; the limit is {} characters",
                                        kMostConstraintBytes));
    }
    rules.push_back(Constraint(constraint, definition.knobs, constants).rule());
  }
  definition.rules.insert(definition.rules.begin(), rules.begin(), rules.end());
}

}  // namespace warpfold
