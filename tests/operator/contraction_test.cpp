// The reference of a large sum of products, against that of each of its rows alone, which is found
// term by term.

#include "operator/reference/contraction.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "base/numbers.hpp"
#include "operator/reference.hpp"

namespace warpfold {
namespace {

constexpr std::int64_t kBatch = 131;
constexpr std::int64_t kOutputs = 133;
constexpr std::int64_t kTerms = 288;
static_assert(kBatch * kOutputs * kTerms > reference::kLeastContractionTerms);

Problem layer_problem(const Operator& op, std::int64_t rows) {
  return warpfold::bind(op.signature, {.layouts = {{"x", contiguous(DType::f32, {rows, kTerms})}},
                                       .dims = {{"n", kOutputs}}});
}

// Rows 1 to 4 of x have a NaN, an infinity, only zeros, and one value.
std::vector<Tensor> layer_inputs(const Problem& problem) {
  std::vector<Tensor> tensors;
  Random random(1);
  for (const BoundTensor& bound : problem.tensors) {
    Tensor& tensor = tensors.emplace_back(bound.layout);
    const double scale = is_integer(bound.layout.dtype) ? 1 : 1 / 37.0;
    for (std::int64_t i = 0; i < tensor.layout.elements(); ++i)
      tensor.set(i, scale * (static_cast<double>(random.below(255)) - 127));
  }
  tensors[0].set(kTerms + 7, NAN);
  tensors[0].set(2 * kTerms + 270, INFINITY);
  for (std::int64_t i = 3 * kTerms; i < 5 * kTerms; ++i)
    tensors[0].set(i, i < 4 * kTerms ? 0 : 0.1);
  return tensors;
}

TEST(Contraction, HasTheValuesAndNearlyTheBoundsOfTheTermByTermReference) {
  for (const char* name : {"linear", "gated_linear", "linear_q4_0", "linear_q8_0_int8"}) {
    const Operator op = load_operator(name);
    const std::vector<Tensor> inputs = layer_inputs(layer_problem(op, kBatch));
    const Expected all = evaluate_reference(op, layer_problem(op, kBatch), inputs).front();
    for (const std::int64_t row : {0, 1, 2, 3, 4, 127, 130}) {
      std::vector<Tensor> one = inputs;
      one[0] = Tensor(contiguous(DType::f32, {1, kTerms}));
      for (std::int64_t k = 0; k < kTerms; ++k) one[0].set(k, inputs[0].at(row * kTerms + k));
      const Expected alone = evaluate_reference(op, layer_problem(op, 1), one).front();
      for (std::int64_t n = 0; n < kOutputs; ++n) {
        SCOPED_TRACE(::testing::Message() << name << " at " << row << ", " << n);
        const std::int64_t at = row * kOutputs + n;
        const long double width = alone.high.at(n) - alone.low.at(n);
        if (width < 0) {
          ASSERT_GT(all.low.at(at), all.high.at(at));
        } else if (!std::isfinite(alone.value.at(n))) {
          ASSERT_TRUE(std::isnan(alone.low.at(n)) ? std::isnan(all.low.at(at))
                                                  : all.low.at(at) == alone.low.at(n));
        } else {
          const long double rounding = std::abs(alone.value.at(n)) * 0x1p-22L;
          ASSERT_NEAR(all.value.at(at), alone.value.at(n), rounding + width / 100);
          ASSERT_NEAR(all.high.at(at) - all.low.at(at), width, rounding + width / 5);
        }
      }
    }
  }
}

}  // namespace
}  // namespace warpfold
