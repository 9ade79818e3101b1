#include "lowering/formulas.hpp"

#include <fmt/core.h>

namespace warpfold::testing {
namespace {

// In a pattern, I stands for an integer, R for any number and C for a condition.
using Patterns = std::initializer_list<std::string_view>;

std::string_view one_of(Random& random, Patterns patterns) {
  return patterns.begin()[random.below(patterns.size())];
}

std::string_view draw_pattern(Random& random, char sort, bool leaf) {
  if (sort == 'C')
    return leaf ? "(s[m, n] < 0)"
                : one_of(random, {"(I < I)", "(R <= R)", "(C ^ C)", "(C & C)", "(C | C)"});
  if (sort == 'I' && leaf) {
    return one_of(random, {"q[m, n]", "q[m, n]", "s[m, n]", "s[m, n]", "word[n]", "n", "m", "3",
                           "8", "-5", "limit"});
  }
  if (sort == 'I') {
    return one_of(random,
                  {"(I + I)",     "(I - 8)",     "(I * I)",     "(I // I)",       "(I % I)",
                   "(I // 4)",    "(I % 32)",    "(I % 7)",     "(I << (I & 7))", "(I << I)",
                   "(I >> I)",    "(I >> 4)",    "(I & 15)",    "(I & I)",        "(I | I)",
                   "(I ^ I)",     "abs(I)",      "(-I)",        "min(I, I)",      "select(C, I, I)",
                   "cast(R, i8)", "cast(R, u8)", "cast(I, i8)", "pow(I, 2)"});
  }
  if (leaf) return one_of(random, {"x[m, n]", "x[m, n]", "w[m, n]", "g[n]", "scale"});
  return one_of(random,
                {"(R + R)",         "(R * I)",         "(R * R)",         "(R / 3)",
                 "(R // R)",        "(R % R)",         "(R % 1.5)",       "erf(R)",
                 "sin(R)",          "cos(R * I)",      "pow(R, R)",       "pow(abs(R), 0.3)",
                 "pow(R, 3)",       "pow(R, -2)",      "floor(R)",        "round(R * 7)",
                 "cast(R, f8e4m3)", "cast(R, f8e5m2)", "cast(I, f8e4m3)", "select(C, R, I)"});
}

std::string expand(Random& random, std::string_view pattern, int depth) {
  std::string text;
  for (const char c : pattern) {
    if (c != 'I' && c != 'R' && c != 'C') {
      text += c;
    } else {
      const bool leaf = depth == 0 || random.below(5) == 0;
      text += expand(random, draw_pattern(random, c, leaf), depth - 1);
    }
  }
  return text;
}

}  // namespace

std::string draw_operator_file(Random& random) {
  const std::string_view element = one_of(random, {"I", "R"});
  const std::string_view stored =
      element == "I" ? one_of(random, {"i32", "i64", "i8", "u8", "f32"})
                     : one_of(random, {"f32", "f32", "f64", "i8", "u8", "f8e4m3", "f8e5m2"});
  const std::string each = expand(random, element, 3);
  const std::string total = expand(
      random, one_of(random, {"sum(n: R * I)", "scale * sum(n: I * s[m, n])", "max(n: I)"}), 2);
  return fmt::format(
      "name = 'y = {0}; t = {1}'\naxis = 'n'\nscalars = {{ scale = 0.75, limit = 5 }}\n"
      "inputs = ['x[m, n]', 'q[m, n]: u8', 's[m, n]: i8', 'w[m, n]: f8e4m3', 'g[n]: f8e5m2', "
      "'word[n]: i32']\n"
      "outputs = ['y[m, n]: {2}', 't[m]: f32']\ncompute = ['y[m, n] = {0}', 't[m] = {1}']",
      each, total, stored);
}

}  // namespace warpfold::testing
