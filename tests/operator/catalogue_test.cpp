#include <map>

#include "base/files.hpp"
#include "base/numbers.hpp"
#include "operator/indices.hpp"
#include "operator/reference.hpp"
#include "problem/plan.hpp"
#include "problem/support.hpp"
#include "problem/text.hpp"

namespace warpfold {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;
using Tensors = std::map<std::string, Tensor>;
using Dims = std::map<std::string, std::int64_t>;

Problem bound(const Operator& op, const Extents& shape, Dims dims = {},
              ProblemRequest request = {}) {
  const TensorDeclaration& first = op.signature.tensors.front();
  request.layouts.emplace(first.name, contiguous(first.dtype.value_or(request.dtype), shape));
  request.dims = std::move(dims);
  return warpfold::bind(op.signature, request);
}

std::string dims_of(const std::string& name, const Extents& shape, const Dims& dims = {}) {
  const Operator op = load_operator(name);
  std::string text;
  for (const Dim& dim : bound(op, shape, dims).dims) {
    text +=
        fmt::format("{}{}{} ", op.signature.indices[dim.index], dim.size, dim.dynamic ? "?" : "");
  }
  return text;
}

TEST(Catalogue, EachExampleBindsAndEachOperatorIsInTheManual) {
  const std::string manual = read_file(WARPFOLD_HERE "/../../docs/language.md");
  for (const std::string& name : builtin_operators()) {
    const Operator op = load_operator(name);
    const std::string flags = op.example.empty() ? "--shape 4x5" : op.example;
    const std::vector<std::string_view> words = split(flags, " ");
    Dims dims;
    for (const auto& [index, size] : parse_assignments(words.size() > 3 ? words[3] : "", name)) {
      dims[index] = parse_integer(size, name);
    }
    EXPECT_GT(bound(op, parse_extents(words.at(1), name), dims).bytes(), 0) << name;
    EXPECT_THAT(manual, HasSubstr("`" + name + "`"));
  }
}

TEST(Binding, SplitAndFurtherAxesBecomeOrdinaryDims) {
  EXPECT_EQ(dims_of("group_norm", {2, 64, 5, 7}, {{"g", 32}}), "b2 g32 c2 s35 ");
  EXPECT_EQ(dims_of("group_norm", {2, 64}, {{"c", 64}}), "b2 c64 ");
  EXPECT_EQ(dims_of("causal_softmax", {2, 3, 5, 7}), "b6 m5 n7 ");
  EXPECT_EQ(dims_of("add", {2, 3, 5}), "s30 ");
  const Problem problem = bound(load_operator("group_norm"), {2, 12, 5}, {{"g", 3}});
  EXPECT_THAT(problem.tensors[0].strides, ElementsAre(60, 20, 5, 1));
  EXPECT_THAT(problem.tensors[1].layout.shape, ElementsAre(12));
  EXPECT_THAT(problem.tensors[1].strides, ElementsAre(0, 4, 1, 0));
}

TEST(Binding, AFixedSizeSplitsAnAxisAndIsNeverSymbolic) {
  EXPECT_EQ(dims_of("linear_q4_0", {5, 96}, {{"n", 7}}), "m5 b3 h2 j16 n7 ");
  EXPECT_EQ(dims_of("linear_q8_0", {5, 96}, {{"n", 7}, {"j", 32}}), "m5 b3 j32 n7 ");
  const Problem problem =
      bound(load_operator("linear_q8_0"), {5, 96}, {{"n", 7}}, {.dynamic = {"b", "j"}});
  EXPECT_TRUE(problem.dims[1].dynamic);
  EXPECT_FALSE(problem.dims[2].dynamic);
  EXPECT_REFUSED(dims_of("linear_q4_0", {5, 48}, {{"n", 7}}),
                 "axis 1 of x has size 48, which h=2 times j=16 does not divide");
  EXPECT_REFUSED(dims_of("linear_q8_0", {5, 96}, {{"n", 7}, {"j", 16}}),
                 "--dims gives j=16, but linear_q8_0 fixes it at 32");
}

TEST(Sizes, AreWholeNumbersForTheOperatorsOwnIndices) {
  const auto with = [](const std::string& sizes) {
    return parse_operator(
        "name='a'\ninputs='x[m, j]'\noutputs='y[m]'\ncompute='y[m] = sum(j: x[m, j])'\n" + sizes,
        "a.toml");
  };
  const Operator op = with("sizes = { j = 4 }");
  EXPECT_EQ(op.signature.fixed_size(0), 0);
  EXPECT_EQ(op.signature.fixed_size(1), 4);
  EXPECT_REFUSED(bound(op, {3, 5}), "x has shape 3x5");
  for (const std::string size : {"0", "-1", "4.0", "'4'"})
    EXPECT_REFUSED(with("sizes = { j = " + size + " }"), "a.toml:5:15: a size is a whole number");
  EXPECT_REFUSED(with("sizes = { k = 4 }"), "'k'");
}

TEST(Binding, BadSplitsAndSegments) {
  EXPECT_REFUSED(dims_of("group_norm", {2, 10, 5}, {{"g", 4}}),
                 "axis 1 of x has size 10, which g=4 does not divide");
  EXPECT_REFUSED(dims_of("group_norm", {2, 10, 5}, {{"g", 0}}), "which g=0 does not divide");
  EXPECT_REFUSED(dims_of("group_norm", {2, 10, 5}), "pass --dims g=N");
  EXPECT_REFUSED(dims_of("group_norm", {2, 10, 5}, {{"g", 2}, {"c", 2}}),
                 "x has shape 2x10x5, but");
  EXPECT_REFUSED(dims_of("group_norm", {10}, {{"g", 2}}), "takes x with at least 2 axes");
  const Dims dims = {{"e", 3}, {"h", 2}};
  EXPECT_REFUSED(dims_of("edge_softmax", {0}, dims), "offsets is empty");
  EXPECT_REFUSED(dims_of("edge_softmax", {1}, dims), "offsets has no segment to hold e=3");
  const Operator op = load_operator("edge_softmax");
  EXPECT_REFUSED(bound(op, {}, dims, {.layouts = {{"offsets", {DType::i32, {4}, {2}}}}}),
                 "offsets must be contiguous");
  EXPECT_REFUSED(bound(op, {}, dims, {.layouts = {{"offsets", contiguous(DType::f32, {4})}}}),
                 "offsets is f32, but");
}

TEST(Binding, ASegmentsIndexKeepsItsDimAndAFileMakesSizesSymbolic) {
  EXPECT_EQ(dims_of("spmm", {8}, {{"e", 20}, {"j", 5}, {"k", 3}}), "i7? e20? j5? k3 ");
  Operator op = load_operator("edge_softmax");
  op.signature.dynamic = 0;
  for (const std::int64_t edges : {0, 1}) {
    const Problem problem = bound(op, {2}, {{"e", edges}, {"h", 1}});
    ASSERT_EQ(problem.dims.size(), 1);
    EXPECT_EQ(problem.dims[0].size, edges);
  }
}

TEST(Binding, ALargeGraphCountsOnlyWhatIsLoopedOverTogether) {
  constexpr std::int64_t kNodes = 1'000'000;
  constexpr std::int64_t kEdges = 10 * kNodes;
  const Dims heads = {{"i", kNodes}, {"j", kNodes}, {"h", 2}, {"k", 32}};
  const Operator sddmm = load_operator("sddmm");
  EXPECT_EQ(largest_offset(bound(sddmm, {kEdges}, heads)), kEdges * 64);
  EXPECT_EQ(bound(sddmm, {kEdges}, heads).bytes(), kEdges * (16 + 8) + 2 * kNodes * 256);
  EXPECT_EQ(bound(sddmm, {10}, heads, {.dtypes = {{"col", DType::i32}}}).bytes(),
            10 * (12 + 8 + 2 * 256));
  EXPECT_REFUSED(bound(sddmm, {kEdges * kNodes / 100}, heads), "too many elements");

  const Problem spmm =
      bound(load_operator("spmm"), {kNodes + 1}, {{"e", kEdges}, {"j", kNodes}, {"k", 64}});
  EXPECT_EQ(largest_offset(spmm), kEdges * 64);
  EXPECT_EQ(spmm.bytes(), 8 * (kNodes + 1) + 12 * kEdges + 2 * kNodes * 256);
}

TEST(Binding, IndicesThatTensorsDoNotShareNeverMerge) {
  const Operator op = parse_operator(
      "name='a'\ninputs=['x[m, n]', 'at[m, n]: index(j)', 'v[j]']\noutputs='y[m, n]'\n"
      "compute='y[m, n] = x[m, n] + v[at[m, n]]'",
      "a.toml");
  EXPECT_EQ(bound(op, {4, 5}, {{"j", 6}}).dims.size(), 3);
}

struct Work {
  Operator op;
  Problem problem;
  std::vector<Tensor> tensors;

  Work(Operator of, const Tensors& inputs)
      : op(std::move(of)), tensors(op.signature.tensors.size()) {
    ProblemRequest request{.dtype = DType::f64};
    for (std::size_t t = 0; t < tensors.size(); ++t) {
      const TensorDeclaration& declared = op.signature.tensors[t];
      if (declared.output) continue;
      tensors[t] = inputs.at(declared.name);
      request.layouts[declared.name] = tensors[t].layout;
    }
    problem = warpfold::bind(op.signature, request);
  }

  Tensors outputs() const {
    Tensors named;
    const std::vector<Expected> results = evaluate_reference(op, problem, tensors);
    for (std::size_t o = 0; o < results.size(); ++o) {
      named[op.signature.tensors[op.outputs[o].tensor].name] = results[o].value;
    }
    return named;
  }

  std::optional<std::string> fault() const { return find_bad_index(op, problem, tensors); }
};

Tensor drawn(const Extents& shape, std::uint64_t seed = 0) {
  Random random(seed);
  Tensor tensor(contiguous(DType::f64, shape));
  for (std::int64_t i = 0; i < tensor.layout.elements(); ++i) {
    tensor.set(i, 0x1p-8 * static_cast<double>(random.below(1024)) - 2);
  }
  return tensor;
}

Tensor whole(const Extents& values) {
  Tensor tensor(contiguous(DType::i64, {std::ssize(values)}));
  for (std::int64_t i = 0; i < std::ssize(values); ++i) tensor.set(i, values[i]);
  return tensor;
}

TEST(Gradients, AgreeWithFiniteDifferencesOfTheForwardReference) {
  constexpr long double kStep = 0x1p-18;
  for (const std::string name : {"softmax", "log_softmax", "layer_norm", "rms_norm"}) {
    const Operator forward = load_operator(name);
    Tensors given = {{"x", drawn({4, 7}, 1)},
                     {"dy", drawn({4, 7}, 2)},
                     {"weight", drawn({7}, 3)},
                     {"bias", drawn({7}, 4)}};
    given["y"] = Work(forward, given).outputs().at("y");
    const auto loss = [&](const std::string& input, std::int64_t i, long double step) {
      Tensors moved = given;
      moved[input].set(i, moved[input].at(i) + step);
      const Tensor y = Work(forward, moved).outputs().at("y");
      long double total = 0;
      for (std::int64_t k = 0; k < y.layout.elements(); ++k) total += y.at(k) * given["dy"].at(k);
      return total;
    };
    const Tensors gradients = Work(load_operator(name + "_backward"), given).outputs();
    for (const TensorDeclaration& input : forward.signature.tensors) {
      if (input.output) continue;
      const Tensor& gradient = gradients.at("d" + input.name);
      ASSERT_EQ(gradient.layout.shape, given[input.name].layout.shape);
      for (std::int64_t i = 0; i < gradient.layout.elements(); ++i) {
        const long double slope =
            (loss(input.name, i, kStep) - loss(input.name, i, -kStep)) / (2 * kStep);
        EXPECT_NEAR(gradient.at(i), slope, 1e-8) << name << " " << input.name << " " << i;
      }
    }
  }
}

TEST(Indices, AnIgnoredLabelIsNoFaultButAnotherOutOfRangeIs) {
  const auto fault = [](const Extents& labels) {
    return Work(load_operator("cross_entropy"), {{"x", drawn({4, 5})}, {"label", whole(labels)}})
        .fault();
  };
  EXPECT_EQ(fault({0, 4, -100, 2}), std::nullopt);
  EXPECT_THAT(fault({-100, 5, -1, 2}),
              Optional(HasSubstr(
                  "label[1] is 5, which is out of range: it must be at least 0 and below n=5")));
  EXPECT_THAT(fault({0, 0, -100, -1}), Optional(HasSubstr("label[3] is -1,")));
  EXPECT_THAT(fault({INT64_MAX, 0, 0, 0}), Optional(HasSubstr("label[0] is 9223372036854775807,")));
}

TEST(Indices, AreFollowedThroughReductionsSegmentsAndOtherGathers) {
  Tensors given = {{"row", whole({0, 1, 1})},     {"col", whole({0, 1, 3})},
                   {"offsets", whole({0, 0, 3})}, {"u", drawn({2, 2, 4})},
                   {"v", drawn({3, 2, 4})},       {"x", drawn({3, 2})},
                   {"weight", drawn({3})}};
  for (const char* name : {"sddmm", "spmm", "spmm_max"}) {
    EXPECT_THAT(Work(load_operator(name), given).fault(), Optional(HasSubstr("col[2] is 3,")))
        << name;
  }
  const auto fault = [&](const std::string& term) {
    const std::string file =
        "name='a'\ninputs=['offsets[i + 1]: offsets(e)', 'row[e]: index(e)', 'col[e]: index(j)', "
        "'x[j, k]']\n"
        "outputs='y[i, k]'\nempty=9\ncompute='y[i, k] = sum(e in offsets[i]: " +
        term + ")'";
    return Work(parse_operator(file, "a.toml"), given).fault();
  };
  EXPECT_EQ(fault("x[col[row[e]], k]"), std::nullopt);
  EXPECT_EQ(fault("x[min(col[e], 2), k] + x[e + 1, k]"), std::nullopt);
  EXPECT_EQ(fault("select(col[e] < size(j), x[col[e], k], 0)"), std::nullopt);
  EXPECT_THAT(fault("x[col[row[e] + 1], k]"), Optional(HasSubstr("col[2] is 3,")));
  EXPECT_THAT(fault("select(x[col[e], k] > 0, 1, 2)"), Optional(HasSubstr("col[2] is 3,")));
}

TEST(Indices, OffsetsMustRiseFromZeroToTheExtent) {
  const auto work = [](const Extents& offsets) {
    return Work(load_operator("edge_softmax"), {{"offsets", whole(offsets)}, {"x", drawn({5, 2})}});
  };
  EXPECT_EQ(work({0, 0, 5, 5}).fault(), std::nullopt);
  EXPECT_THAT(work({1, 2, 5}).fault(),
              Optional(HasSubstr("offsets[0] is 1, but offsets must rise from 0 to e=5")));
  EXPECT_THAT(work({0, 3, 2, 5}).fault(), Optional(HasSubstr("offsets[2] is 2,")));
  EXPECT_THAT(work({0, 6, 5}).fault(), Optional(HasSubstr("offsets[1] is 6,")));
  EXPECT_THAT(work({0, 2, 4}).fault(), Optional(HasSubstr("offsets[2] is 4,")));
  EXPECT_REFUSED(work({0, -3, 5}).outputs(), "offsets[1] is -3,");
}

}  // namespace
}  // namespace warpfold
