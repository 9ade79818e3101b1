#include "runtime/index_check.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/numbers.hpp"
#include "measure/inputs.hpp"
#include "operator/index_uses.hpp"
#include "operator/indices.hpp"
#include "runtime/call.hpp"
#include "runtime/fork.hpp"
#include "runtime/rig.hpp"

namespace warpfold::rig {
namespace {

using Role = TensorDeclaration::Role;

// What the runtime says of the inputs, in the words of find_bad_index.
std::optional<std::string> verdict(const Operator& op, Problem problem,
                                   std::vector<Tensor>& inputs) {
  std::deque<DLTensor> tensors;
  std::vector<const DLTensor*> list(problem.tensors.size());
  for (std::size_t t = 0; t < list.size() && !problem.tensors[t].output; ++t) {
    Layout& layout = problem.tensors[t].layout;
    tensors.push_back({inputs[t].origin(),
                       {kDLCPU, 0},
                       static_cast<int>(layout.shape.size()),
                       to_dlpack(layout.dtype),
                       layout.shape.data(),
                       layout.strides.data()});
    list[t] = &tensors.back();
  }
  try {
    IndexCheck::make(op.signature, std::make_shared<IndexUses>(find_index_uses(op)), problem)
        ->run(op.signature, list, {}, {.parallel_for = default_parallel_for});
    return std::nullopt;
  } catch (const InputError& error) {
    return error.what();
  }
}

Operator operator_of(const std::string& inputs, const std::string& formulas) {
  return parse_operator(fmt::format("name = 'op'\ninputs = [{}]\noutputs = ['y[m]']\n"
                                    "scalars = {{ pad = -1 }}\ncompute = [{}]",
                                    inputs, formulas),
                        "op.toml");
}

// Draws inputs with few values, and one element out of place. Both checks must say the same.
void expect_agreement(const Operator& op, const ProblemRequest& request, bool some_are_legal) {
  SCOPED_TRACE(op.source);
  const Problem problem = bind(op.signature, request);
  Random random(1);
  int refused = 0;
  constexpr int kDraws = 150;
  for (int draw = 0; draw < kDraws; ++draw) {
    std::vector<Tensor> inputs = random_inputs(op.signature, problem, draw);
    std::vector<std::size_t> positional;
    for (std::size_t t = 0; !problem.tensors[t].output; ++t) {
      if (op.signature.tensors[t].role != Role::data) {
        positional.push_back(t);
        continue;
      }
      for (std::int64_t i = 0; i < inputs[t].layout.elements(); ++i) {
        inputs[t].set(
            i, static_cast<long double>((random.below(3) == 2 ? 1 : 0) * (1 + random.below(3))));
      }
    }
    ASSERT_EQ(verdict(op, problem, inputs), find_bad_index(op, problem, inputs));
    const std::size_t t = positional[random.below(positional.size())];
    const std::int64_t extent = problem.extent(only(op.signature.tensors[t].target));
    const Extents strays = {-1, -100, extent, extent + 1, -2147483648, 2147483647};
    inputs[t].set(static_cast<std::int64_t>(random.below(inputs[t].layout.elements())),
                  static_cast<long double>(strays[random.below(strays.size())]));
    const std::optional<std::string> found = verdict(op, problem, inputs);
    ASSERT_EQ(found, find_bad_index(op, problem, inputs));
    refused += found ? 1 : 0;
  }
  EXPECT_GT(refused, 0);
  EXPECT_EQ(refused < kDraws, some_are_legal);
}

TEST(IndexCheck, AgreesWithTheCommandOnWhichValuesAreFollowed) {
  const std::string inputs = "'x[m, n]', 'at[m, k]: index(n)', 'w[m, k]', 'keep[m]: bool'";
  const std::vector<std::pair<std::string, bool>> formulas = {
      {"'y[m] = sum(k: x[m, at[m, k]])'", false},
      {"'y[m] = sum(k: select(at[m, k] == pad, 0, x[m, at[m, k]]))'", true},
      {"'y[m] = max(k: select(at[m, k] >= 0 and w[m, k] > 0, x[m, at[m, k]], 0))'", true},
      {"'y[m] = select(keep[m], sum(k: x[m, at[m, k]]), 0)'", true},
      {"'y[m] = select(not keep[m] or m == 2, 1, sum(k: x[m, at[m, k]]))'", true},
      {"'y[m] = sum(k: select(k < cast(w[m, 0] / 2, i32) + 1, x[m, at[m, k]], 0))'", true},
      {"'y[m] = sum(k: x[m, max(at[m, k], 0)])'", true},
      {"'y[m] = sum(k: x[m, select(at[m, k] < 0, at[m, k] + size(n), at[m, k])])'", true},
      {"'y[m] = x[m, at[m, 1]]'", true},
      {"'y[m] = sum(k: cumsum(k: x[m, at[m, k]]))'", false},
      {"'y[m] = sum(k: select(w[m, k] > 0, cummax(k: x[m, at[m, k]]), 0))'", true},
      {"'y[m] = sum(k: cumsum(k: select(at[m, k] == pad, 0, x[m, at[m, k]])))'", true},
      {"'y[m] = sum(k: x[m, at[m, k] % 6])'", true},
      {"'y[m] = sum(k: x[m, at[m, k] // 2 + (at[m, k] & 1)])'", true},
      {"'y[m] = sum(k: select((m << 1 ^ k | 1) >> 1 == 1, x[m, at[m, k]], 0))'", true},
      {"'y[m] = sum(k: select(floor(w[m, k] + 0.5) > round(0.5), x[m, at[m, k]], 0))'", true},
      {"'y[m] = sum(k: x[m, cast(at[m, k], u8)])'", true},
      {"'y[m] = x[m, min(k: at[m, k])]'", true},
      {"'y[m] = select(sum(k: w[m, k]) > 1, sum(k: x[m, at[m, k]]), 0)'", true},
      {"'t[m] = sum(k: x[m, at[m, k]])', 'y[m] = sum(k: select(w[m, k] > 2, t[m], 0))'", true},
      {"'g[m, k] = x[m, at[m, k]]', 'y[m] = sum(k: select(keep[m], g[m, k], 2 * g[m, k]))'", false},
  };
  for (const auto& [formula, some_are_legal] : formulas) {
    ProblemRequest request = request_of({4, 5});
    request.layouts["at"] = {DType::i32, {4, 3}, {-1, 4}};
    expect_agreement(operator_of(inputs, formula), request, some_are_legal);
  }
}

TEST(IndexCheck, AgreesWithTheCommandOnGraphs) {
  const ProblemRequest graph{.layouts = {{"offsets", contiguous(DType::i64, {6})}},
                             .dims = {{"e", 9}, {"j", 4}}};
  const std::string inputs =
      "'offsets[m + 1]: offsets(e)', 'col[e]: index(j)', 'own[m]: index(j)', 'x[j]', 'w[m]'";
  for (const char* formula : {"'y[m] = sum(e in offsets[m]: select(w[m] > 0, x[col[e]], 0))'",
                              "'y[m] = select(w[m] > 0, sum(e in offsets[m]: x[col[e]]), 0)'",
                              "'y[m] = sum(e in offsets[m]: select(col[e] > 1, x[own[m]], 0))'",
                              "'y[m] = select(sum(e in offsets[m]: 1) > 1, x[own[m]], 0)'"}) {
    expect_agreement(operator_of(inputs, formula), graph, true);
  }
}

TEST(IndexCheck, AgreesWithTheCommandOnAxesThatDoNotMerge) {
  ProblemRequest request = request_of({2, 5, 3});
  request.axes = Extents{1};
  request.layouts["label"] = {DType::i64, {2, 3}, {10, 2}};
  expect_agreement(load_operator("cross_entropy"), request, true);
}

TEST(IndexCheck, AConditionThatItCannotComputeCountsAsHolding) {
  const Operator op = operator_of("'x[m, n]', 'at[m]: index(n)'",
                                  "'y[m] = select(exp(x[m, 0]) < 0, x[m, at[m]], 0)'");
  const Problem problem = bind(op.signature, request_of({2, 3}));
  std::vector<Tensor> inputs = random_inputs(op.signature, problem, 1);
  inputs[1].set(1, 3);
  EXPECT_THAT(verdict(op, problem, inputs).value_or(""), ::testing::StartsWith("at[1] is 3"));
}

TEST(IndexCheck, FindsAnElementInAnyPieceOfALongTensor) {
  constexpr std::int64_t kCount = 200000;
  const Operator op = load_operator("spmm");
  const Problem problem =
      bind(op.signature, {.layouts = {{"offsets", contiguous(DType::i32, {kCount + 1})}},
                          .dims = {{"e", kCount}, {"j", 3}, {"k", 1}}});
  std::vector<Tensor> inputs = random_inputs(op.signature, problem, 1);
  EXPECT_EQ(verdict(op, problem, inputs), std::nullopt);
  for (const std::size_t t : {0, 1}) {
    for (const std::int64_t at : Extents{0, 65535, 65536, kCount - 1}) {
      const long double before = inputs[t].at(at);
      inputs[t].set(at, -1);
      EXPECT_THAT(
          verdict(op, problem, inputs).value_or(""),
          ::testing::StartsWith(fmt::format("{}[{}] is -1", t == 0 ? "offsets" : "col", at)));
      inputs[t].set(at, before);
    }
  }
}

class Labels : public BundleTest {
 protected:
  Labels() { add("cross_entropy", request_of({4, 8})); }
  void launch(std::int64_t label) {
    static_cast<std::int64_t*>(call.tensors[1].data)[call.tensors[1].byte_offset / 8 + 2] = label;
    call.launch(call.prepare(open()));
  }

  Call call{"cross_entropy", request_of({4, 8})};
};

TEST_F(Labels, OneOutOfRangeIsRefusedUnlessItIsIgnored) {
  for (const bool recorded : {true, false}) {  // The first bundles have no index uses.
    if (!recorded) contents.operators[0].index_uses.reset();
    call.options.scalar_count = 0;
    for (const std::int64_t label : Extents{-1, 8, std::numeric_limits<std::int64_t>::min()}) {
      EXPECT_THAT([&] { launch(label); },
                  fails_as(WARPFOLD_BAD_ARGUMENT, fmt::format("label[2] is {}, which", label)));
    }
    EXPECT_EQ(std::string(warpfold_last_error()).ends_with("export the bundle again"), !recorded);
    EXPECT_NO_THROW(launch(-100));

    static constexpr double kIgnored = 8;
    call.options.scalars = &kIgnored;
    call.options.scalar_count = 1;
    EXPECT_NO_THROW(launch(8));
    EXPECT_THAT([&] { launch(-100); }, fails_as(WARPFOLD_BAD_ARGUMENT, "label[2] is -100"));
  }
}

}  // namespace
}  // namespace warpfold::rig
