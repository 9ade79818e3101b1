// Results that are known without the reference, over sampled schedules.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>
#include <functional>
#include <limits>

#include "lowering/draws.hpp"
#include "lowering/fixture.hpp"

namespace warpfold::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsNan;
using Numbers = std::vector<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

std::string formula(std::string_view output, std::string_view compute) {
  return fmt::format(
      "name = 'f'\naxis = 'n'\ninputs = ['x[m, n]']\noutputs = ['{}']\ncompute = [{}]", output,
      compute);
}

Numbers with(Numbers row, std::initializer_list<int> places, double value) {
  for (const int place : places) row[place] = value;
  return row;
}

class Values : public OnTarget {
 protected:
  // Each schedule's result for one row. The first schedule has the knobs of `required`.
  std::vector<Numbers> results(std::string_view text, const Numbers& row, DType dtype = DType::f32,
                               std::string_view required = "", int count = 0) {
    const Operator op = make_operator(text);
    ProblemRequest request{.dtype = dtype};
    for (const TensorDeclaration& tensor : op.signature.tensors) {
      if (tensor.fallback) request.omitted.insert(tensor.name);
    }
    const OperatorSpace space(op, make_problem(op, {1, std::ssize(row)}, request), rig->target);
    Tensor x(space.problem().tensors[0].layout);
    for (std::size_t i = 0; i < row.size(); ++i) x.set(static_cast<std::int64_t>(i), row[i]);

    std::vector<Numbers> all;
    for (int k = 0; k < (count > 0 ? count : is_slow() ? 2 : 8); ++k) {
      const Config config = k == 0 ? space.complete(required) : draw_config(space, random_);
      const Tensor y = rig->run(space, config, {x}).front();
      Numbers& numbers = all.emplace_back(y.layout.elements());
      for (std::size_t i = 0; i < numbers.size(); ++i)
        numbers[i] = static_cast<double>(y.at(static_cast<std::int64_t>(i)));
    }
    return all;
  }

 private:
  Random random_{7};
};

TEST_P(Values, SoftmaxAfterManyMinusInfinities) {
  Numbers row(900, -kInfinity);
  row.resize(1000, 3);
  for (const Numbers& y : results("softmax", row, DType::f32, "passes=online,keep=reload")) {
    EXPECT_THAT(Numbers(y.begin(), y.begin() + 900), Each(0));
    EXPECT_THAT(Numbers(y.begin() + 900, y.end()), Each(DoubleNear(0.01, 1e-8)));
  }
}

TEST_P(Values, Extremes) {
  EXPECT_THAT(results("max", Numbers(777, -kInfinity)), Each(ElementsAre(-kInfinity)));
  EXPECT_THAT(results("argmax", Numbers(777, -kInfinity)), Each(ElementsAre(0)));
  EXPECT_THAT(results("argmax", with(Numbers(1001), {3, 40, 700}, 9)), Each(ElementsAre(3)));
  EXPECT_THAT(results("argmin", with(Numbers(1001), {3, 40, 700}, -9)), Each(ElementsAre(3)));
  EXPECT_THAT(results("argmax", with(Numbers(200, 1), {5, 90}, kNan)), Each(ElementsAre(5)));
  EXPECT_THAT(results("max", with(Numbers(200, 1), {5, 90}, kNan)), Each(ElementsAre(IsNan())));
}

TEST_P(Values, HalvesAccumulateInF32) {
  EXPECT_THAT(results("mean", Numbers(70000, 1), DType::f16), Each(ElementsAre(1)));
  EXPECT_THAT(results("sum", Numbers(1024, 1), DType::bf16), Each(ElementsAre(1024)));
}

TEST_P(Values, ALongSerialSumDoesNotDrift) {
  EXPECT_THAT(
      results("sum", Numbers(200000, 0.1), DType::f32, "reduce=thread,vector=1,unroll=1", 1),
      Each(ElementsAre(DoubleNear(20000, 1))));
}

TEST_P(Values, VarianceFarFromZero) {
  EXPECT_THAT(
      results("variance", {10000, 10001, 10002, 10003}, DType::f32, "passes=online,vector=1"),
      Each(ElementsAre(DoubleNear(1.25, 1e-6))));
}

TEST_P(Values, IdleLanesAddNothingToTheVariance) {
  EXPECT_THAT(results("layer_norm", {10, 11, 12}, DType::f32, "passes=online,reduce=warp,vector=4"),
              Each(ElementsAre(DoubleNear(-1.2247, 1e-4), 0, DoubleNear(1.2247, 1e-4))));
}

TEST_P(Values, AScaleIsRoundedAlikeInEverySweep) {
  const std::string scaled =
      formula("y[m, n]",
              "'v[m, n] = x[m, n] * 1e12', 'p[m] = max(n: v[m, n])', 't[m] = sum(n: exp(v[m, n] - "
              "p[m]))', 'y[m, n] = exp(v[m, n] - p[m]) / t[m]'");
  EXPECT_THAT(results(scaled, {0.3, 1.7, -2.1}, DType::f32, "keep=reload"),
              Each(ElementsAre(0, 1, 0)));
}

TEST_P(Values, DivisionByATinyOrHugeRowValue) {
  const std::string shares = formula("y[m, n]", "'y[m, n] = x[m, n] / max(n: x[m, n])'");
  EXPECT_THAT(results(shares, {0x1p-140, 0x1p-141}), Each(ElementsAre(1, 0.5)));
  EXPECT_THAT(results(shares, {0x1p127, 0x1p126}), Each(ElementsAre(1, 0.5)));
}

TEST_P(Values, AnEmptyRow) {
  EXPECT_THAT(results("sum", {}), Each(ElementsAre(0)));
  EXPECT_THAT(results("prod", {}), Each(ElementsAre(1)));
  EXPECT_THAT(results("mean", {}), Each(ElementsAre(IsNan())));
  EXPECT_THAT(results("max", {}), Each(ElementsAre(-kInfinity)));
  EXPECT_THAT(results("logsumexp", {}, DType::f32, "passes=online"), Each(ElementsAre(-kInfinity)));
}

// Over every binade of both signs, denormals and the ends of the range too.
TEST_P(Values, FunctionsAreWithinAFewUlps) {
  using Function = long double (*)(long double);
  const std::vector<std::tuple<std::string, Function, double>> functions = {
      {"exp", expl, 6}, {"log", logl, 4}, {"tanh", tanhl, 8}};
  for (const DType dtype : {DType::f32, DType::f64}) {
    const bool single = dtype == DType::f32;
    const auto rounded = [&](long double value) {
      return single ? static_cast<float>(value) : static_cast<double>(value);
    };
    const double unit = single ? 0x1p-24 : 0x1p-53;
    const double tiniest = single ? 0x1p-149 : 0x1p-1074;
    Numbers row = {0, kInfinity, -kInfinity, kNan};
    Random random(1);
    for (int i = 0; i < 12000; ++i) {
      const double u = static_cast<double>(random.next() >> 11) * 0x1p-52 - 1;
      const int exponent =
          static_cast<int>(random.below(single ? 277 : 2098)) + std::ilogb(tiniest);
      row.push_back(rounded(i % 3 == 0   ? std::ldexp(u, exponent)
                            : i % 3 == 1 ? 3 * u
                                         : u * (single ? 110 : 760)));
    }
    for (const auto& [name, function, roundings] : functions) {
      const Numbers y = results(formula("y[m, n]", fmt::format("'y[m, n] = {}(x[m, n])'", name)),
                                row, dtype, "", 1)
                            .front();
      for (std::size_t i = 0; i < row.size(); ++i) {
        const long double exact = function(row[i]);
        const bool right =
            std::isfinite(rounded(exact))
                ? std::abs(y[i] - exact) <= roundings * unit * std::abs(exact) + 2 * tiniest
                : y[i] == rounded(exact) || (std::isnan(y[i]) && std::isnan(exact));
        ASSERT_TRUE(right) << fmt::format("{} {}({:a}) gave {:a}", warpfold::name(dtype), name,
                                          row[i], y[i]);
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(On, Values, every_target(), target_name);

}  // namespace
}  // namespace warpfold::testing
