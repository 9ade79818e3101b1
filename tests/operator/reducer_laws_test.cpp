#include "operator/reducer_laws.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "base/error.hpp"

namespace warpfold {
namespace {

using testing::HasSubstr;

std::string refusal(const Operator& op, DType dtype = DType::f32) {
  const Layout x = contiguous(dtype, {32, 4096});
  try {
    check_reducer_laws(op, warpfold::bind(op.signature, {.layouts = {{"x", x}}, .dtype = dtype}));
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

std::string refusal(const char* identity, const char* combine, const char* term = "x[m, n]",
                    DType dtype = DType::f32) {
  return refusal(
      parse_operator(
          fmt::format("name = 'f'\ninputs = 'x[m, n]'\noutputs = 'y[m]'\naxis = 'n'\n"
                      "compute = 'y[m] = fold(n: {})'\n"
                      "reducers.fold = {{tuple = 's', identity = {}, combine = 's = {}'}}",
                      term, identity, combine),
          "own.toml"),
      dtype);
}

TEST(ReducerLaws, RefuseWithACounterExample) {
  EXPECT_THAT(refusal("0", "max(a.s, b.s)"),
              testing::ContainsRegex("own.toml: the reducer 'fold' has a wrong identity: combining "
                                     "-[0-9] with the identity 0 gives 0"));
  EXPECT_THAT(refusal("0", "min(a.s + b.s, 1)", "min(x[m, n], 1)"),
              HasSubstr("not associative: for x = "));
  EXPECT_THAT(refusal("0", "min(a.s + b.s, 1)"), HasSubstr("not associative"));
  EXPECT_NE(refusal("0", "min(a.s + b.s, 1e6)"), "");
  EXPECT_THAT(refusal("0", "select(a.s == 0, b.s, a.s)"), HasSubstr("not commutative"));
  EXPECT_THAT(refusal("0", "a.s * b.s", "x[m, n]", DType::i32), HasSubstr("wrong identity"));
  EXPECT_THAT(refusal("-inf", "max(a.s, b.s) + log(1 + exp(-abs(a.s - b.s)))"),
              HasSubstr("combining -inf with the identity -inf gives"));
}

TEST(ReducerLaws, AllowRoundingAndWhatHoldsForTheTermsThatArise) {
  EXPECT_EQ(refusal("0", "a.s + b.s"), "");
  EXPECT_EQ(refusal("1", "a.s * b.s"), "");
  EXPECT_EQ(refusal("1", "a.s * b.s", "x[m, n]", DType::i32), "");
  EXPECT_EQ(refusal("0", "max(a.s, b.s)", "abs(x[m, n])"), "");
  EXPECT_EQ(refusal("0", "min(a.s + b.s, 1)", "min(abs(x[m, n]), 1)"), "");
  EXPECT_EQ(refusal("0", "min(a.s, b.s)", "x[m, n] - max(n: x[m, n])"), "");
  EXPECT_EQ(refusal("0", "sqrt(a.s * a.s + b.s * b.s)", "abs(x[m, n])"), "");
  for (const std::string name : {"moments", "top_two"}) {
    for (const DType dtype : {DType::f16, DType::f32, DType::f64})
      EXPECT_EQ(refusal(load_operator(WARPFOLD_HERE "/../../examples/" + name + ".toml"), dtype),
                "");
  }
}

}  // namespace
}  // namespace warpfold
