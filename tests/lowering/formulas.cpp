#include "lowering/formulas.hpp"

#include <fmt/core.h>

#include <array>
#include <functional>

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

// Replaces each of a pattern's capitals by what `draw` gives for it.
std::string fill_in(std::string_view pattern, const std::function<std::string_view(char)>& draw) {
  std::string text;
  for (const char c : pattern)
    text += c >= 'A' && c <= 'Z' ? fill_in(draw(c), draw) : std::string{c};
  return text;
}

std::string file_of(const std::string& output, const std::string& value, std::string_view inputs) {
  return fmt::format(
      "name = '{0} = {1}'\naxis = 'n'\nscalars = {{ scale = 0.75, limit = 5, step = -2 }}\n"
      "inputs = ['x[m, n]', {2}]\noutputs = ['{0}']\ncompute = ['{0} = {1}']",
      output, value, inputs);
}

}  // namespace

std::string draw_scan_file(Random& random) {
  const auto draw = [&](char sort) {
    if (sort == 'S')
      return one_of(random, {"cumsum", "cumsum", "cumsum", "cumprod", "cummax", "cummin"});
    return one_of(random, {"x[m, n]", "x[m, n]", "x[m, n]", "x[m, n] * g[n]", "x[m, n] + z[m, n]",
                           "select(keep[m, n], x[m, n], 1)", "keep[m, n]", "x[m, size(n) - 1 - n]",
                           "x[m, n - 1]", "g[n]", "2", "x[m, n] - max(n: x[m, n])"});
  };
  const bool keeps_rows = random.below(5) != 0;
  const std::string_view value =
      keeps_rows
          ? one_of(random, {"S(n: T)", "S(n: T)", "S(n: T)", "S(m: T)", "S(n: T) * z[m, n] - T",
                            "S(n: T) + S(n: T)", "S(n: S(n: T))", "S(m: S(n: T))",
                            "cumsum(n: x[m, n]) + cummax(n: cumsum(n: x[m, n]))",
                            "S(n: T) / sum(n: abs(x[m, n]))", "S(n: T) > limit",
                            "cumsum(n: x[m, n]) - max(n: cumsum(n: x[m, n]))",
                            "z[m, cumsum(n: keep[m, n]) - 1]"})
          : one_of(random, {"sum(n: S(n: T))", "S(m: max(n: T))", "max(n: S(m: T))"});
  return file_of(keeps_rows ? "y[m, n]" : "y[m]", fill_in(value, draw),
                 "'z[m, n]', 'keep[m, n]: bool', 'g[n] = 1'");
}

std::string draw_subscript_file(Random& random) {
  const auto draw = [&](char sort) {
    if (sort == 'A')
      return one_of(random,
                    {"1", "1", "1", "2", "2", "3", "4", "5", "-1", "-2", "-3", "0", "step"});
    return one_of(random, {"0", "0", "1", "-1", "4", "-9", "limit", "size(n) - 1", "size(n) - 1",
                           "size(n)", "m", "start[m] % 9", "size(n) // 2"});
  };
  const auto [output, value] = std::to_array<std::pair<const char*, const char*>>(
      {{"y[m, n]", "x[m, A * n + B]"},
       {"y[m, n]", "x[m, B + n] - z[m, B - n]"},
       {"y[m, n]", "x[A * m + B, n]"},
       {"y[m, n]", "x[m + B, A * n + B]"},
       {"y[m, n]", "x[A * n + B, n]"},
       {"y[m, n]", "x[m, n] + z[(m + n) % 3, A * n + B]"},
       {"y[m, n]", "select(keep[m, A * n + B], z[m, n + B], x[m, n])"},
       {"y[m, n]", "x[m, n + argmax(n: z[m, n] > 0)]"},
       {"y[m, k]", "x[m, A * k + B]"},
       {"y[m, k]", "x[m, A * k + 0] + z[m, (k + 1) * A]"},
       {"y[m]", "sum(n: x[m, A * n + B])"},
       {"y[n]", "max(m: x[A * m + B, n + B])"},
       {"y[m, n]", "sum(r: x[m, A * n + r + B] * w[r])"},
       {"y[k, r]", "sum(m: x[m, A * k + B] * v[m, r])"}})[random.below(14)];
  return file_of(output, fill_in(value, draw),
                 "'z[m, n]', 'keep[m, n]: bool', 'start[m]: i32', 'w[r]', 'v[m, r]'");
}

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
