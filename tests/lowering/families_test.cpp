// What the tiled and nested families promise, beyond the right results of the draws.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>

#include "backends/backend.hpp"
#include "devices/installed.hpp"
#include "lowering/emulated.hpp"
#include "lowering/family_operators.hpp"
#include "lowering/fixture.hpp"

namespace warpfold::testing {
namespace {

using Sizes = std::map<std::string, std::int64_t>;

struct Layer {
  const char* op;
  Extents shape;
  Sizes dims;
  std::vector<int> read_once;  // Tensors.
};

// At the sizes of Llama 3.2 1B, but for the outputs and heads, of which a few blocks' worth will
// do.
std::vector<Layer> decoding_layers(std::int64_t outputs, std::int64_t positions) {
  std::vector<Layer> layers;
  for (const std::int64_t batch : {1, 3, 8}) {
    for (const char* op : {"linear", "linear_q8_0", "linear_q4_0", "linear_fp8"})
      layers.push_back({op, {batch, 2048}, {{"n", outputs}}, {1}});
  }
  layers.push_back({"gated_linear", {4, 2048}, {{"n", outputs}}, {1, 2}});
  layers.push_back({"decode_attention", {1, 32, 64}, {{"h", 8}, {"t", positions}}, {1, 2}});
  layers.push_back({"decode_attention", {1, 16, 128}, {{"h", 2}, {"t", positions}}, {1, 2}});
  return layers;
}

using OnDataCentreGpu = ::testing::TestWithParam<std::string>;

TEST_P(OnDataCentreGpu, DefaultsReadEachWeightKeyAndValueOnceInWholeSectorsWithNoSpill) {
  const Target target = find_target(GetParam());
  const bool assembles = target.backend == Backend::rocm || installed::has_ptxas(target.arch);
  const std::vector<Layer> small = decoding_layers(64, 128);
  for (std::size_t k = 0;
       const auto& [name, shape, dims, read_once] : decoding_layers(8192, 4096)) {
    const Operator op = make_operator(name);
    const ScheduleSpace space(op, make_problem(op, shape, {.dtype = DType::bf16, .dims = dims}),
                              target);
    const std::string config = space.format(space.default_config());
    SCOPED_TRACE(fmt::format("{} {}: {}", name, format_shape(shape), config));
    if (assembles)
      EXPECT_EQ(compile(lower(space, space.default_config()), target).resources.spill_bytes, 0);

    const Emulated layer(GetParam(), name, shape, config,
                         {.dtype = DType::bf16, .dims = small[k++].dims});
    layer.run();
    for (const int tensor : read_once) {
      const Traffic read = layer.emulator().traffic(*layer.buffers[tensor]);
      EXPECT_EQ(read.bytes_read, layer.problem.tensors[tensor].layout.bytes());
      EXPECT_EQ(read.sectors_read * 32, read.bytes_read);
    }
  }
  if (!assembles) GTEST_SKIP() << "there is no ptxas, so spills were not checked";
}

TEST_P(OnDataCentreGpu, ATransposedCacheIsReadOnceWithNoSpill) {
  const Target target = find_target(GetParam());
  const char* text = R"toml(
name = "attention"
inputs = ["q[h, g, d]", "k[h, d, t]", "v[h, d, t]"]
outputs = ["y[h, g, d]"]
compute = [
  "s[h, g, t] = sum(d: q[h, g, d] * k[h, d, t]) / 8",
  "w[h, g, t] = exp(s[h, g, t] - max(t: s[h, g, t]))",
  "y[h, g, d] = sum(t: w[h, g, t] * v[h, d, t]) / sum(t: w[h, g, t])",
])toml";
  const Operator op = make_operator(text);
  const ScheduleSpace space(
      op, make_problem(op, {8, 4, 128}, {.dtype = DType::bf16, .dims = {{"t", 4096}}}), target);
  const Emulated layer(GetParam(), text, {1, 4, 128}, space.format(space.default_config()),
                       {.dtype = DType::bf16, .dims = {{"t", 128}}});
  layer.run();
  for (const int tensor : {1, 2})
    EXPECT_EQ(layer.emulator().traffic(*layer.buffers[tensor]).bytes_read, 128 * 128 * 2);
  if (target.backend != Backend::rocm && !installed::has_ptxas(target.arch))
    GTEST_SKIP() << "there is no ptxas, so spills were not checked";
  EXPECT_EQ(compile(lower(space, space.default_config()), target).resources.spill_bytes, 0);
}

INSTANTIATE_TEST_SUITE_P(On, OnDataCentreGpu, ::testing::Values("nvptx:sm_90", "rocm:gfx942"),
                         target_name);

// Every index has this size, unless the operator fixes it or `sizes` names it.
Problem sized_problem(const Operator& op, std::int64_t size, const Sizes& sizes = {}) {
  const Signature& signature = op.signature;
  ProblemRequest request{.dims = sizes};
  for (int i = 0; i < std::ssize(signature.indices); ++i)
    request.dims.emplace(signature.indices[i],
                         signature.fixed_size(i) > 0 ? signature.fixed_size(i) : size);
  Extents shape;
  for (const int index : signature.tensors.front().indices) {
    if (!contains(signature.tensors.front().joined, index)) shape.push_back(1);
    shape.back() *= request.dims.at(signature.indices[index]);
  }
  const TensorDeclaration& first = signature.tensors.front();
  request.layouts[first.name] = contiguous(first.default_dtype(request.dtype), shape);
  return bind(signature, request);
}

TEST(Families, EverySpellingOfAContractionEndsInATiledStage) {
  for (const Operator& op : tiled_operators()) {
    const ScheduleSpace space(op, sized_problem(op, 16), find_target("cpu:avx2"));
    EXPECT_THAT(space.format(space.default_config()), ::testing::HasSubstr("family=tiled"))
        << op.signature.name;
    // Only a prologue's reduction may come first.
    EXPECT_LE(space.stages().size(), 2) << op.signature.name;
  }
}

TEST(Families, EverySpellingOfAttentionStoresNothingThatGrowsWithTheLength) {
  for (const Operator& op : nested_operators()) {
    const bool is_paged = std::ranges::count(op.signature.indices, "p") > 0;
    const auto of_length = [&](std::int64_t length) {
      return sized_problem(op, 8, {{is_paged ? "p" : "t", length}});
    };
    for (const char* target : {"cpu:avx2", "nvptx:sm_90"}) {
      const auto plan_for = [&](std::int64_t length) {
        const ScheduleSpace space(op, of_length(length), find_target(target));
        return lower(space, space.complete("splits=4")).plan;
      };
      SCOPED_TRACE(op.signature.name);
      const Plan plan = plan_for(256);
      EXPECT_EQ(plan.launches.size(),
                op.signature.name == "sink_and_norms" ? 3 : 2);  // A query's norm comes first.
      EXPECT_EQ(plan.scratch_bytes(of_length(256)), plan_for(4096).scratch_bytes(of_length(4096)));
    }
  }
}

TEST(Families, AnExponentsFactorIsFusedOnlyIfItIsOnePositiveConstant) {
  const auto is_fused = [](const char* first, const char* second) {
    const Operator op = make_operator(fmt::format(R"toml(
name = "attention"
inputs = ["q[g, d]", "k[t, d]", "v[t, e]"]
outputs = ["y[g, e]"]
scalars = {{ c = 0.5 }}
compute = [
  "s[g, t] = sum(d: q[g, d] * k[t, d])",
  "gap[g, t] = s[g, t] - max(t: s[g, t])",
  "y[g, e] = c * sum(t: exp({} * gap[g, t]) * v[t, e]) / sum(t: exp({} * gap[g, t]))",
])toml",
                                                  first, second));
    return make_stages(op, sized_problem(op, 16)).front().nested.has_value();
  };
  EXPECT_TRUE(is_fused("0.125", "0.125"));
  EXPECT_FALSE(is_fused("0.125", "0.25"));
  EXPECT_FALSE(is_fused("-0.125", "-0.125"));
  EXPECT_FALSE(is_fused("c", "c"));
}

TEST(Families, NoStageRecomputesAReductionThatAnEarlierOneStores) {
  // The probabilities are rounded, which the nested family cannot take.
  const Operator op = make_operator(R"toml(
name = "rounded_attention"
inputs = ["q[h, d]", "k[h, t, d]", "v[h, t, e]"]
outputs = ["y[h, e]"]
compute = [
  "s[h, t] = sum(d: q[h, d] * k[h, t, d]) / 4",
  "w[h, t] = exp(s[h, t] - max(t: s[h, t]))",
  "y[h, e] = sum(t: cast(w[h, t] / sum(t: w[h, t]), bf16) * v[h, t, e])",
])toml");
  const Problem problem = sized_problem(op, 16);
  int readers_of_keys = 0;
  for (const Stage& stage : make_stages(op, problem)) {
    readers_of_keys += std::ranges::any_of(stage.op.nodes, [](const Node& node) {
      return node.operation == Operation::load && node.item == 1;
    });
  }
  EXPECT_EQ(readers_of_keys, 1);
  const Rig rig("cpu");
  const ScheduleSpace space(op, problem, rig.target);
  EXPECT_EQ(rig.fault(lower(space, space.default_config()), make_formula_oracle(op, problem, 0)),
            "");
}

TEST(Families, ActivationsAreRoundedOnceAndStoredAsBytes) {
  const Operator op = make_operator("linear_q4_0_int8");
  const std::vector<Stage> stages = make_stages(op, sized_problem(op, 8));
  ASSERT_EQ(stages.size(), 2);
  const Stage& product = stages.back();
  EXPECT_EQ(std::ranges::count(product.op.nodes, Operation::divide, &Node::operation), 0);
  const auto temporaries = std::span(product.problem.tensors).subspan(product.first_temporary);
  EXPECT_TRUE(std::ranges::any_of(
      temporaries, [](const BoundTensor& each) { return each.layout.dtype == DType::i8; }));
}

TEST(Families, AWideMatrixThatIsContiguousAlongNIsSweptAFewRowsAtATime) {
  const Operator op = make_operator(R"toml(
name = "product"
inputs = ["x[m, k]", "w[k, n]"]
outputs = ["y[m, n]"]
compute = ["y[m, n] = sum(k: x[m, k] * w[k, n])"])toml");
  const Rig rig("cpu");
  for (const std::int64_t rows : {1, 4}) {
    const Problem problem = make_problem(op, {rows, 1100}, {.dims = {{"n", 1030}}});
    const ScheduleSpace usual(op, problem, find_target("cpu:avx2"));
    EXPECT_THAT(usual.format(usual.default_config()), ::testing::HasSubstr("block_k=8,"));
    const ScheduleSpace space(op, problem, rig.target);
    EXPECT_EQ(
        rig.fault(lower(space, space.complete("block_k=8")), make_formula_oracle(op, problem, 0)),
        "");
  }
}

// Each term needs a register for its difference, beside the accumulators and the operands.
TEST(Families, ATileOfDistancesFitsTheCpusRegisters) {
  const std::vector<Operator> operators = tiled_operators();
  const Operator& op = *std::ranges::find(operators, "distances",
                                          [](const Operator& each) { return each.signature.name; });
  const ScheduleSpace space(op, make_problem(op, {128, 576}, {.dims = {{"n", 1536}}}),
                            find_target("cpu:avx2"));
  const std::string config = space.format(space.default_config());
  const auto knob = [&](const std::string& name) {
    return std::stoi(config.substr(config.find(name + "=") + name.size() + 1));
  };
  EXPECT_THAT(knob("tile_m") * knob("tile_n"),
              ::testing::AllOf(::testing::Ge(6), ::testing::Le(10)))
      << config;
}

// Few draws are large enough for these arrays to be used more than once.
TEST(Families, WhatTheCpuKeepsOnItsStackIsRightAtRaggedSizes) {
  const Rig rig("cpu");
  const auto expect_right = [&](const Operator& op, const Sizes& sizes, const char* config) {
    const Problem problem = sized_problem(op, 3, sizes);
    const ScheduleSpace space(op, problem, rig.target);
    EXPECT_EQ(rig.fault(lower(space, space.complete(config)), make_formula_oracle(op, problem, 0)),
              "");
  };
  for (const char* name : {"linear_q4_0_int8", "linear_q8_0_int8"})
    expect_right(make_operator(name), {{"n", 19}, {"b", 21}},
                 "family=tiled,vector=8,products=bytes,staging=m,tile_m=3,block_k=512,splits=1");
  expect_right(make_operator("transpose"), {{"m", 150}, {"n", 77}},
               "family=tiled,vector=4,block_m=4,block_n=4,stream=stores,staging=both");
  for (const Operator& op : nested_operators()) {
    if (op.signature.name.starts_with("transposed"))
      expect_right(op,
                   {{"d", 21}, {"e", 19}, {op.signature.name.ends_with("pages") ? "s" : "t", 139}},
                   "vector=8,tile_m=2,tile_t=2,tile_e=4,block_t=8,splits=2,prefetch=8");
  }
}

TEST(Families, AttentionBetweenProjectionsIsOneStageOfThree) {
  const Operator op = make_operator(R"toml(
name = "projected"
inputs = ["q[m, d]", "k[t, d]", "x[t, c]", "w[e, c]", "out[n, e]"]
outputs = ["y[m, n]"]
compute = [
  "s[m, t] = sum(d: q[m, d] * k[t, d]) / 4",
  "p[m, t] = exp(s[m, t] - max(t: s[m, t]))",
  "mixed[m, e] = sum(t: p[m, t] * sum(c: x[t, c] * w[e, c])) / sum(t: p[m, t])",
  "y[m, n] = sum(e: mixed[m, e] * out[n, e])",
])toml");
  const Problem problem = sized_problem(op, 12);
  const Rig rig("cpu");
  const ScheduleSpace space(op, problem, rig.target);
  ASSERT_EQ(space.stages().size(), 3);
  EXPECT_TRUE(space.stage(1).nested.has_value());
  EXPECT_EQ(rig.fault(lower(space, space.default_config()), make_formula_oracle(op, problem, 0)),
            "");
}

std::string default_with_space(const std::string& name, std::string_view table,
                               bool any_layout = false) {
  const Operator op =
      make_operator(read_operator_file(name).source + "[space]\n" + std::string(table));
  Problem problem = sized_problem(op, 32);
  problem.any_layout = any_layout;
  const ScheduleSpace space(op, problem, find_target("nvptx:sm_90"));
  return space.format(space.default_config());
}

TEST(Families, ARowWiseKnobAsksForTheRowWiseFamily) {
  using ::testing::HasSubstr;
  using ::testing::Not;
  EXPECT_THAT(default_with_space("linear", "reduce = ['warp']"), HasSubstr("family=rowwise"));
  EXPECT_THAT(default_with_space("decode_attention", "reduce = ['thread']"),
              Not(HasSubstr("nested")));
  EXPECT_THAT(default_with_space("decode_attention", "family = ['rowwise']"),
              Not(HasSubstr("nested")));
  EXPECT_THAT(default_with_space("decode_attention", "tile_t = [2]"), HasSubstr("tile_t=2"));

  const Operator op = make_operator("linear");
  const ScheduleSpace space(op, sized_problem(op, 32), find_target("nvptx:sm_90"));
  const std::string config = space.format(space.complete("reduce=warp"));
  EXPECT_THAT(config, HasSubstr("family=rowwise"));
  EXPECT_THAT(config, Not(HasSubstr("tile_m")));
  EXPECT_EQ(space.format(space.parse(config.substr(config.find(',') + 1))), config);
  EXPECT_THAT([&] { space.complete("reduce=warp,tile_m=2"); },
              ::testing::ThrowsMessage<InputError>(HasSubstr("has no knob")));
}

TEST(Families, RejectionsDoNotCountTheKnobsOfAnotherFamily) {
  const Operator op = make_operator("linear");
  const ScheduleSpace space(op, sized_problem(op, 8), find_target("cpu:avx2"));
  const auto& rejections = space.stages().front().rejections();
  EXPECT_THAT(rejections,
              ::testing::Each(::testing::Key(::testing::Not(::testing::HasSubstr("has no knob")))));
  EXPECT_GT(rejections.at("the tile is larger than the problem"), 0);
}

TEST(Families, AStrideThatWouldMisalignVectorsIsRefused) {
  const Operator op = make_operator("decode_attention");
  const auto with_head_stride = [&](std::int64_t stride) {
    const Layout cache{DType::f32, {1, 2, 8, 16}, {0, stride, 16, 1}};
    return make_problem(op, {1, 2, 16}, {.layouts = {{"key", cache}, {"value", cache}}});
  };
  const ScheduleSpace space(op, with_head_stride(128), find_target("nvptx:sm_90"));
  const Plan plan = lower(space, space.default_config()).plan;
  EXPECT_EQ(plan.refusal(with_head_stride(4096)), std::nullopt);
  EXPECT_THAT(plan.refusal(with_head_stride(129)),
              ::testing::Optional(::testing::HasSubstr("a multiple of 16")));
}

TEST(Families, AKnobOfAFamilyThatTheProblemLacksIsIgnored) {
  const char* table = "tile_m = [2]\nconstraints = ['tile_n <= 2']";
  EXPECT_THAT(default_with_space("linear", table), ::testing::HasSubstr("tile_m=2"));
  EXPECT_THAT(default_with_space("linear", table, true), ::testing::HasSubstr("reduce="));
}

TEST(Families, ManyShortChunksOfASumStayWithinTheRoundingBound) {
  const auto named = [](const Operator& op) { return op.signature.name == "paired_blocks"; };
  const std::vector<Operator> operators = tiled_operators();
  const Operator& op = *std::ranges::find_if(operators, named);
  const Problem problem = make_problem(op, {3, 8, 4, 300}, {.dims = {{"n", 3}}});
  const Rig rig("cpu");
  const ScheduleSpace space(op, problem, rig.target);
  const Config config = space.complete("vector_along=k,vector=1,block_k=16,splits=1,unroll=2");
  EXPECT_EQ(rig.fault(lower(space, config), make_formula_oracle(op, problem, 3500259)), "");
}

std::vector<Tensor> filled_inputs(const Problem& problem,
                                  const std::function<double(int, std::int64_t)>& value) {
  std::vector<Tensor> inputs;
  for (int t = 0; !problem.tensors[t].output; ++t) {
    Tensor& tensor = inputs.emplace_back(problem.tensors[t].layout);
    for (std::int64_t i = 0; i < tensor.layout.elements(); ++i) tensor.set(i, value(t, i));
  }
  return inputs;
}

using KnownValues = OnTarget;

TEST_P(KnownValues, AFullyMaskedRowIsZeroAndTheOtherAnAverage) {
  constexpr std::int64_t kLength = 70;
  const Operator op = make_operator("decode_attention");
  const OperatorSpace space(op, make_problem(op, {2, 2, 8}, {.dims = {{"h", 1}, {"t", kLength}}}),
                            rig->target);
  // All the scores are equal, and the second row sees only its last two values.
  const std::vector<Tensor> inputs =
      filled_inputs(space.problem(), [](int tensor, std::int64_t i) -> double {
        if (tensor == 3) return i < 2 * kLength - 2 ? -INFINITY : 0;
        return tensor == 2 ? static_cast<double>(i / 8 % kLength) : 1;
      });
  for (const char* config : {"splits=1", "splits=4"}) {
    const Tensor y = rig->run(space, space.complete(config), inputs).front();
    for (std::int64_t i = 0; i < 32; ++i) EXPECT_EQ(y.at(i), i < 16 ? 0 : kLength - 1.5) << config;
  }
}

// Few draws are long enough for each thread of the merging kernel to loop over its splits.
TEST_P(KnownValues, ManySplitsAreEachMergedOnce) {
  const Operator nearest = make_operator(R"toml(
name = "largest_product"
inputs = ["x[m, k]", "w[n, k]"]
outputs = ["total[m, n]", "at[m, n]: i64"]
compute = ["total[m, n] = sum(k: x[m, k] * w[n, k])", "at[m, n] = argmax(k: x[m, k] * w[n, k])"])toml");
  const Operator attention = make_operator("decode_attention");
  const auto expect_right = [&](const Operator& op, const Problem& problem, const char* config) {
    const ScheduleSpace space(op, problem, rig->target);
    for (const int splits : {16, 128}) {
      const Config whole = space.complete(fmt::format("{},splits={}", config, splits));
      EXPECT_EQ(rig->fault(lower(space, whole), make_formula_oracle(op, problem, 0)), "")
          << space.format(whole);
    }
  };
  expect_right(nearest, make_problem(nearest, {2, 1031}, {.dims = {{"n", 11}}}),
               "family=tiled,vector=1,unroll=1");
  expect_right(attention, make_problem(attention, {1, 2, 12}, {.dims = {{"h", 1}, {"t", 1031}}}),
               "tile_t=1");
}

TEST_P(KnownValues, ASumOfScaledSumsHasTheValueAsWritten) {
  const Operator op = make_operator(R"toml(
name = "scaled_blocks"
inputs = ["x[m, b, j]", "w[n, b, j]", "scale[n, b]"]
outputs = ["y[m, n]"]
compute = ["y[m, n] = sum(b: scale[n, b] * sum(j: w[n, b, j] * x[m, b, j]))"])toml");
  const OperatorSpace space(op, sized_problem(op, 4), rig->target);
  const auto value = [](int tensor, std::int64_t i) {
    return static_cast<double>((i * (tensor + 2)) % 7 - 3);
  };
  const Tensor y =
      rig->run(space, space.default_config(), filled_inputs(space.problem(), value)).front();
  EXPECT_EQ(space.stages().size(), 1);
  for (std::int64_t i = 0; i < 16; ++i) {
    double total = 0;
    for (std::int64_t k = 0; k < 16; ++k)
      total += value(2, i % 4 * 4 + k / 4) * value(1, i % 4 * 16 + k) * value(0, i / 4 * 16 + k);
    EXPECT_EQ(y.at(i), total) << i;
  }
}

// A lane past the end of k loads 0, which would win this minimum.
TEST_P(KnownValues, NoLanePastTheEndOfATileCounts) {
  const Operator op = make_operator(R"toml(
name = "shortest_step"
inputs = ["a[m, k]", "c[n, k]"]
outputs = ["y[m, n]"]
compute = ["y[m, n] = min(k: a[m, k] + c[n, k])"])toml");
  const OperatorSpace space(op, sized_problem(op, 7, {{"k", 37}}), rig->target);
  const std::vector<Tensor> inputs =
      filled_inputs(space.problem(), [](int, std::int64_t) { return 1.5; });
  const Tensor y =
      rig->run(space, space.complete("vector_along=k,vector=4,tile_m=4,tile_n=4"), inputs).front();
  for (std::int64_t i = 0; i < 49; ++i) EXPECT_EQ(y.at(i), 3) << i;
}

INSTANTIATE_TEST_SUITE_P(On, KnownValues, every_target(), target_name);

// x86's instruction saturates a sum of two products, and cannot negate -128.
TEST(Families, ProductsOfBytesAreExactAtTheEndsOfTheirRanges) {
  const Rig rig("cpu");
  struct Case {
    const char* types;
    const char* term;
    double a, w, product;
  };
  for (const auto& [types, term, a, w, product] :
       {Case{"i8", "a[m, k] * w[n, k]", -128, -128, 16384},
        Case{"i8", "a[m, k] * max(w[n, k], -127)", -128, -128, 16256},
        Case{"u8", "a[m, k] * w[n, k]", -128, 255, -32640},
        Case{"u8", "a[m, k] * (w[n, k] >> 1)", -128, 255, -16256},
        Case{"u8", "a[m, k] * ((w[n, k] >> 4) - 8)", -128, 15, 1024}}) {
    const Operator op =
        make_operator(fmt::format("name = 'bytes'\ninputs = ['x[m]', 'a[m, k]: i8', 'w[n, k]: "
                                  "{}']\noutputs = ['y[m, n]']\ncompute = ['y[m, n] = sum(k: {})']",
                                  types, term));
    const OperatorSpace space(op, sized_problem(op, 4, {{"k", 100}}), rig.target);
    const std::vector<Tensor> inputs = filled_inputs(
        space.problem(), [&](int tensor, std::int64_t) { return tensor == 2 ? w : a; });
    EXPECT_EQ(rig.run(space, space.complete("products=bytes"), inputs).front().at(15),
              100 * product)
        << term;
  }
}

}  // namespace
}  // namespace warpfold::testing
