#include "formats/kernels/expression.hpp"

#include <gmock/gmock.h>

namespace warpfold {
namespace {

std::string evaluated(const std::string& text) try {
  const Value value = Expression({text, "f"}, {}).evaluate({}, kMostStepsOnce);
  if (value.items() == nullptr) return value.text();
  std::string all;
  for (const Value& item : *value.items()) all += item.text() + ' ';
  return all;
} catch (const InputError& error) {
  return error.what();
}

TEST(KernelExpression, MeansWhatPythonDoes) {
  for (const auto& [text, value] : std::vector<std::pair<std::string, std::string>>{
           {"7 / 2", "3.5"},
           {"6 / 2", "3.0"},
           {"-7 // 2", "-4"},
           {"-7 % 3", "2"},
           {"7.5 % -2", "-0.5"},
           {"-2 ** 2", "-4"},
           {"2 ** 3 ** 2", "512"},
           {"2 ** -1", "0.5"},
           {"1 + 2 << 3 & 0x1c | 1", "25"},
           {"1 < 3 < 2", "0"},
           {"3 > 2 > 1", "1"},
           {"(1 < 3) < 2", "1"},
           {"not 1 == 2", "1"},
           {"0 or 5", "5"},
           {"1 or 1 / 0", "1"},
           {"1 and 0 or 2", "2"},
           {"1 if 0 else 2 if 1 else 3", "2"},
           {"4 not in (1, 4)", "0"},
           {"'a' in ['b', \"a\"]", "1"},
           {"True + 1e-1", "1.1"},
           {"cdiv(7, 2) + math.ceil(0.1) + int(-1.9)", "4"},
           {"max([1, 4]) * min(2, 3)", "8"},
           {"[1, 2][-1]", "2"},
           {"range(5, 0, -2)", "5 3 1 "},
           {"max(i * i for i in range(4))", "9"},
           {"[1] + [2**i for i in range(4) if i != 2]", "1 1 2 8 "}}) {
    EXPECT_EQ(evaluated(text), value) << text;
  }
}

TEST(KernelExpression, RefusesTheRestWithItsPlace) {
  for (const auto& [text, words] : std::vector<std::pair<std::string, std::string>>{
           {"__import__('os')", "f:1:1: unknown function"},
           {"1 + x", "f:1:5: unknown name 'x'"},
           {"(1).real", "unexpected"},
           {"1 +", "ends too early"},
           {"1 % 0", "divides by zero"},
           {"'a' * 2", "takes a number"},
           {"9 ** 9 ** 9", "does not fit"},
           {"1 << 63", "does not fit"},
           {"range(10 ** 12)", "takes too long"},
           {"[[1]]", "a number or a word"},
           {"[max(range(9999)) for i in range(9999)]", "takes too long"},
           {std::string(9999, '('), "nested too deeply"},
           {std::string(9999, '-'), "nested too deeply"}}) {
    EXPECT_THAT(evaluated(text), testing::HasSubstr(words)) << text;
  }
}

}  // namespace
}  // namespace warpfold
