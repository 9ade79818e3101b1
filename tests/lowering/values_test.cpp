// Results that are known without the reference, over sampled schedules.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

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
    for (int k = 0; k < (count > 0 ? count : samples()); ++k) {
      const Config config = k == 0 ? space.complete(required) : draw_config(space, random_);
      const Tensor y = rig->run(space, config, {x}).front();
      Numbers& numbers = all.emplace_back(y.layout.elements());
      for (std::size_t i = 0; i < numbers.size(); ++i)
        numbers[i] = static_cast<double>(y.at(static_cast<std::int64_t>(i)));
    }
    return all;
  }

  int samples() const { return is_slow() ? 2 : 8; }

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

TEST_P(Values, ALongSegmentBesideAShortOneDoesNotDrift) {
  const Operator op = make_operator("spmm");
  const ProblemRequest request{.layouts = {{"offsets", contiguous(DType::i64, {3})}},
                               .omitted = {"weight"},
                               .dims = {{"e", 200000}, {"j", 1}, {"k", 1}}};
  const OperatorSpace space(op, make_problem(op, {3}, request), rig->target);
  std::vector<Tensor> inputs;
  for (const BoundTensor& tensor : space.problem().tensors) inputs.emplace_back(tensor.layout);
  inputs[0].set(2, 200000);
  inputs[3].set(0, 0.1);
  const Config config = space.complete("reduce=thread,vector=1,unroll=1,rows=1,rows_per_thread=2");
  EXPECT_NEAR(rig->run(space, config, inputs)[0].at(1), 20000, 1);
}

TEST_P(Values, TheDefaultSumOf2To24ValuesIsGoodToSixDigits) {
  Random random(3);
  Numbers row(1 << 24);
  for (double& value : row) value = static_cast<double>(random.below(1 << 24)) * 0x1p-24;
  const double exact = std::reduce(row.begin(), row.end());
  EXPECT_THAT(results("sum", row, DType::f32, "", 1),
              Each(ElementsAre(DoubleNear(exact, 1e-6 * exact))));
}

TEST_P(Values, AGridReductionGivesTheSameBitsEachTime) {
  Numbers row(50001);
  for (std::size_t i = 0; i < row.size(); ++i) row[i] = std::sin(i) * std::exp2(i % 20);
  const auto run = [&] { return results("sum", row, DType::f32, "reduce=grid,splits=8", 1); };
  const auto first = run();
  for (int again = 0; again < 3; ++again) EXPECT_EQ(run(), first);
}

TEST_P(Values, LayerNormWithOnlyAWeightOrOnlyABias) {
  const Operator op = make_operator("layer_norm");
  for (const auto& [omitted, last] : {std::pair("bias", 3 * 1.2247), {"weight", 3 + 1.2247}}) {
    const OperatorSpace space(op, make_problem(op, {1, 3}, {.omitted = {omitted}}), rig->target);
    Tensor x(contiguous(DType::f32, {1, 3}));
    Tensor threes(contiguous(DType::f32, {3}));
    for (int i = 0; i < 3; ++i) {
      x.set(i, 10 + i);
      threes.set(i, 3);
    }
    for (int k = 0; k < samples(); ++k) {
      EXPECT_NEAR(rig->run(space, draw_config(space, random_), {x, threes, threes})[0].at(2), last,
                  1e-3);
    }
  }
}

TEST_P(Values, AnIgnoredLabelHasNoLossAndABadOneNan) {
  const Operator op = make_operator("cross_entropy");
  const OperatorSpace space(op, make_problem(op, {3, 50}), rig->target);
  Tensor labels(contiguous(DType::i64, {3}));
  for (const auto& [row, label] : {std::pair(0, -100L), {1, 49L}, {2, 1L << 40}})
    labels.set(row, label);
  for (int k = 0; k < samples(); ++k) {
    const Tensor y = rig->run(space, draw_config(space, random_),
                              {Tensor(contiguous(DType::f32, {3, 50})), labels})[0];
    EXPECT_EQ(y.at(0), 0);
    EXPECT_NEAR(y.at(1), std::log(50), 1e-6);
    EXPECT_TRUE(std::isnan(y.at(2)));
  }
}

TEST_P(Values, EmptyRowsOfASparseMatrixAreZeros) {
  for (const auto& [name, full] : {std::pair("spmm", -6), {"spmm_mean", -2}, {"spmm_max", -2}}) {
    const Operator op = make_operator(name);
    const ProblemRequest request{.layouts = {{"offsets", contiguous(DType::i64, {4})}},
                                 .omitted = {"weight"},
                                 .dims = {{"e", 3}, {"j", 1}, {"k", 1}}};
    const OperatorSpace space(op, make_problem(op, {4}, request), rig->target);
    std::vector<Tensor> inputs;
    for (const BoundTensor& tensor : space.problem().tensors) inputs.emplace_back(tensor.layout);
    for (const int row : {2, 3}) inputs[0].set(row, 3);
    inputs[3].set(0, -2);
    for (int k = 0; k < samples(); ++k) {
      const Tensor y = rig->run(space, draw_config(space, random_), inputs)[0];
      EXPECT_THAT((std::array{y.at(0), y.at(1), y.at(2)}), ElementsAre(0, full, 0)) << name;
    }
  }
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

TEST_P(Values, AConstantRowNormalisesToExactlyZero) {
  for (const char* required : {"passes=separate", "passes=online,keep=reload", "reduce=grid"}) {
    const int count = is_slow() ? 1 : 4;
    EXPECT_THAT(results("layer_norm", Numbers(1024, -27.9), DType::f32, required, count),
                Each(Each(0)));
    EXPECT_THAT(results("variance", Numbers(4099, 777.7), DType::f32, required, count),
                Each(Each(0)));
  }
  EXPECT_THAT(results("variance", Numbers(100, 3e38)), Each(Each(0)));
  EXPECT_THAT(results("variance", with(Numbers(100, 0.1), {7}, kNan)), Each(Each(IsNan())));
  EXPECT_THAT(results("variance", Numbers(100, kInfinity), DType::f32, "passes=online"),
              Each(Each(IsNan())));
  EXPECT_THAT(results(formula("y[m, n]", "'y[m, n] = mean(n: x[m, n] * 3) - x[m, n] * 3'"),
                      Numbers(999, 0.1)),
              Each(Each(0)));
  EXPECT_THAT(results(formula("y[m, n]", "'y[m, n] = x[m, n] - sum(n: x[m, n]) / size(n)'"),
                      Numbers(999, 0.1)),
              Each(Each(0)));
}

TEST_P(Values, IntegerReductionsWiden) {
  const auto of = [&](const char* op, const Numbers& row, DType dtype) {
    return results(op, row, dtype, "", 2);
  };
  EXPECT_THAT(of("sum", Numbers(4, 0x1p30), DType::i32), Each(ElementsAre(0x1p32)));
  EXPECT_THAT(of("sum", {1, 1, 1, 0}, DType::boolean), Each(ElementsAre(3)));
  EXPECT_THAT(of("prod", {0x1p20, -0x1p20}, DType::i32), Each(ElementsAre(-0x1p40)));
  EXPECT_THAT(of("sum_squares", {50000, 0}, DType::i32), Each(ElementsAre(2.5e9)));
  EXPECT_THAT(of("l1_norm", {-0x1p31, 1}, DType::i32), Each(ElementsAre(0x1p31 + 1)));
  EXPECT_THAT(of("l2_norm", {50000, 0}, DType::i32), Each(ElementsAre(50000)));
  EXPECT_THAT(of("l2_norm", Numbers(4, 0x1p40), DType::i64), Each(ElementsAre(0x1p41)));
  EXPECT_THAT(of("mean", {1, 2}, DType::i32), Each(ElementsAre(1.5)));
}

TEST_P(Values, AWiderOutputIsComputedInItsOwnType) {
  const auto with_output = [](const char* type, const char* compute) {
    return formula(fmt::format("y[m]: {}", type), compute);
  };
  EXPECT_THAT(
      results(with_output("f64", "'y[m] = sum(n: x[m, n])'"), {0x1p24, 1, 1, 1}, DType::f32, "", 2),
      Each(ElementsAre(0x1p24 + 3)));
  EXPECT_THAT(results(with_output("f32", "'y[m] = sum(n: x[m, n])'"), Numbers(4, 0x1p30),
                      DType::i32, "", 2),
              Each(ElementsAre(0x1p32)));
}

// Each of these rounds to an f32 that lies exactly between two halves.
TEST_P(Values, AHalfIsRoundedOnce) {
  const auto narrowed = [&](const char* half, const Numbers& row, DType from) {
    return results(formula(fmt::format("y[m, n]: {}", half), "'y[m, n] = x[m, n]'"), row, from, "",
                   1)[0];
  };
  EXPECT_THAT(
      narrowed("f16", {1.2045897949836155, -1 - 0x1p-11 - 0x1p-40, 1e300, 1e-300}, DType::f64),
      ElementsAre(1.2041015625, -1 - 0x1p-10, kInfinity, 0));
  EXPECT_THAT(narrowed("bf16", {0x1p30 + 0x1p22 + 1, -0x1p30 - 3 * 0x1p22 + 1, 7}, DType::i32),
              ElementsAre(0x1p30 + 0x1p23, -0x1p30 - 0x1p23, 7));
  EXPECT_THAT(narrowed("bf16", {0x1p52 + 0x1p44 + 1}, DType::i64), ElementsAre(0x1p52 + 0x1p45));
}

TEST_P(Values, BadOffsetsOrColumnsGiveNan) {
  const Operator op = make_operator("spmm");
  const ProblemRequest request{.layouts = {{"offsets", contiguous(DType::i64, {4})}},
                               .omitted = {"weight"},
                               .dims = {{"e", 3}, {"j", 1}, {"k", 1}}};
  const OperatorSpace space(op, make_problem(op, {4}, request), rig->target);
  const auto nans = [&](const Extents& offsets, const Extents& columns) {
    std::vector<Tensor> inputs;
    for (const BoundTensor& tensor : space.problem().tensors) inputs.emplace_back(tensor.layout);
    for (int i = 0; i < 4; ++i) inputs[0].set(i, offsets[i]);
    for (int i = 0; i < 3; ++i) inputs[1].set(i, columns[i]);
    const Tensor y = rig->run(space, draw_config(space, random_), inputs)[0];
    return std::array{std::isnan(y.at(0)), std::isnan(y.at(1)), std::isnan(y.at(2))};
  };
  EXPECT_THAT(nans({0, 1, 2, 3}, {-1, 0, 1}), ElementsAre(true, false, true));
  EXPECT_THAT(nans({1, 1, 2, 2}, {0, 0, 0}), ElementsAre(true, false, true));
  EXPECT_THAT(nans({0, 2, 1, 3}, {0, 0, 0}), ElementsAre(false, true, false));
  EXPECT_THAT(nans({0, 1, 9, 3}, {0, 0, 0}), ElementsAre(false, true, true));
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
      {"exp", expl, 2}, {"log", logl, 2}, {"tanh", tanhl, 4}};
  for (const DType dtype : {DType::f32, DType::f64}) {
    const bool single = dtype == DType::f32;
    const auto rounded = [&](long double value) {
      return single ? static_cast<float>(value) : static_cast<double>(value);
    };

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
    for (const auto& [name, function, ulps] : functions) {
      const std::string text = formula("y[m, n]", fmt::format("'y[m, n] = {}(x[m, n])'", name));
      Numbers y = results(text, row, dtype, "", 1).front();
      // A whole register may be computed in another way than one lane.
      if (!rig->target.is_gpu())
        std::ranges::copy(results(text, row, dtype, "vector=1", 1).front(), std::back_inserter(y));
      for (std::size_t i = 0; i < y.size(); ++i) {
        const double x = row[i % row.size()];
        const long double exact = function(x);
        const long double ulp =
            exact == 0
                ? 0
                : std::max<long double>(
                      std::ldexp(1.0L, std::max(std::ilogb(exact), -2000) - (single ? 23 : 52)),
                      tiniest);
        const bool right = std::isfinite(rounded(exact))
                               ? std::abs(y[i] - exact) <= ulps * ulp
                               : y[i] == rounded(exact) || (std::isnan(y[i]) && std::isnan(exact));
        ASSERT_TRUE(right) << fmt::format("{} {}({:a}) gave {:a}", warpfold::name(dtype), name, x,
                                          y[i]);
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(On, Values, every_target(), target_name);

}  // namespace
}  // namespace warpfold::testing
