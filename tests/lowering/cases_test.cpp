// The shapes on which warp reductions have broken in other compilers.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "base/error.hpp"
#include "lowering/fixture.hpp"

namespace warpfold::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr std::string_view kSumAndProduct = R"toml(
name = "both"
inputs = ["x[m, n]"]
outputs = ["s[m]", "p[m]"]
axis = "n"
compute = ["s[m] = sum(n: x[m, n])", "p[m] = prod(n: x[m, n])"])toml";

constexpr std::string_view kFused = R"toml(
name = "fused"
inputs = ["x[m, n]"]
outputs = ["y[m]"]
axis = "n"
compute = ["y[m] = 2 * sum(n: x[m, n] * x[m, n] + 1) - 3"])toml";

constexpr std::string_view kAdd = R"toml(
name = "add"
inputs = ["a[i]", "b[i]"]
outputs = ["y[i]"]
compute = ["y[i] = a[i] + b[i]"])toml";

constexpr std::string_view kCopy = R"toml(
name = "copy"
inputs = ["x[i]"]
outputs = ["y[i]"]
compute = ["y[i] = x[i]"])toml";

constexpr std::string_view kSpecials = R"toml(
name = "specials"
inputs = ["x[i]"]
outputs = ["y[i]"]
compute = ["y[i] = select(i < 3, inf, select(i < 6, -inf, select(i < 9, nan, x[i])))"])toml";

class Cases : public OnTarget {
 protected:
  // `cooperation` holds the knobs that only a GPU has. Gives the kernels' IR.
  std::string check(std::string_view operator_text, const Extents& shape,
                    std::string_view cooperation, std::string_view rest = "",
                    const ProblemRequest& request = {}) {
    const Operator op = make_operator(operator_text);
    const Problem problem = make_problem(op, shape, request);
    const OperatorSpace space(op, problem, rig->target);
    const std::string_view shared = rig->target.is_gpu() ? cooperation : "";
    program = lower(space, space.complete(fmt::format(
                               "{}{}{}", shared, shared.empty() || rest.empty() ? "" : ",", rest)));
    EXPECT_EQ(rig->fault(program, make_formula_oracle(op, problem)), "");
    return ir::print(program);
  }

  std::string with_group(int group) const {
    const int warp = rig->target.warp;
    return fmt::format("reduce={},group={}",
                       group < warp    ? "subwarp"
                       : group == warp ? "warp"
                                       : "block",
                       group);
  }

  ir::Program program;
};

TEST_P(Cases, OneWarpToARow) {
  for (const char* op : {"softmax", "log_softmax"}) {
    for (const auto& [shape, dtype] :
         std::vector<std::pair<Extents, DType>>{{{32, 10}, DType::f32},
                                                {{3, 4}, DType::f32},
                                                {{32, 10}, DType::f64},
                                                {{10, 37}, DType::f32},
                                                {{1, 1000}, DType::f32},
                                                {{4096, 1024}, DType::f32}}) {
      const std::string text = check(
          op, shape, "reduce=warp",
          dtype == DType::f64 && rig->target.is_gpu() ? "vector=2" : "vector=4", {.dtype = dtype});
      if (shape[1] >= 1000) EXPECT_THAT(text, HasSubstr("align 16"));
      if (!rig->target.shuffles) continue;
      EXPECT_THAT(text,
                  AllOf(HasSubstr("shuffle"), Not(HasSubstr("shared")), Not(HasSubstr("barrier"))));
    }
  }
}

TEST_P(Cases, SoftmaxOverAnyAxisIsOneCooperativeKernel) {
  for (const std::int64_t axis : {0, 1, 2, 3}) {
    check("softmax", {2, 16, 32, 32}, "", "", {.axes = Extents{axis}});
    EXPECT_EQ(program.kernels.size(), 1);
    const std::string text =
        check("softmax", {2, 16, 32, 32}, "reduce=block,group=2", "", {.axes = Extents{axis}});
    if (rig->target.is_gpu()) EXPECT_THAT(text, AnyOf(HasSubstr("shuffle"), HasSubstr("barrier")));
  }
}

TEST_P(Cases, RaggedRowsInAWarp) {
  for (const char* op : {"sum", "min", "max"}) {
    for (const Extents& shape : {Extents{32, 256}, {10, 20}, {10, 37}})
      check(op, shape, "reduce=warp");
  }
}

TEST_P(Cases, SubwarpGroupsStayApart) {
  for (int group = 2; group < rig->target.warp; group *= 2) {
    check("softmax", {2 * rig->target.warp / group + 1, 37}, with_group(group));
  }
  check("sum", {7, 37}, "reduce=subwarp,group=4");
}

TEST_P(Cases, TuplesTravelTogether) {
  for (const std::string_view op : {kSumAndProduct, std::string_view("argmax")}) {
    check(op, {32, 256}, "reduce=warp");
    check(op, {10, 1027}, "reduce=block,group=128");
    check(op, {10, 1027}, "", "reduce=grid,splits=3");
  }
}

TEST_P(Cases, OneBinaryServesEveryLength) {
  const Operator op = make_operator("softmax");
  for (const int threads : {16, 32, 64}) {
    for (const int n : {threads - 1, threads, threads + 1})
      check("softmax", {5, n}, with_group(threads), "vector=1");
    const ProblemRequest dynamic{.dynamic = {"n"}};
    check("softmax", {5, threads}, with_group(threads), "", dynamic);
    for (const int n : {1, threads - 1, threads + 1, 1000}) {
      EXPECT_EQ(rig->fault(program, make_formula_oracle(op, make_problem(op, {5, n}, dynamic))), "")
          << n;
    }
  }
}

TEST_P(Cases, TwoReducedAxes) {
  const std::vector<std::int64_t> sizes = is_slow()
                                              ? std::vector<std::int64_t>{15, 32}
                                              : std::vector<std::int64_t>{15, 16, 17, 31, 32, 33};
  for (const std::int64_t outer : sizes) {
    for (const std::int64_t inner : sizes) {
      check((outer + inner) % 2 == 0 ? "sum" : "argmax", {outer, 3, inner}, "reduce=warp", "",
            {.axes = Extents{0, 2}});
    }
  }
}

TEST_P(Cases, PartialSumsThenAcrossThreads) {
  for (const int n : {129, 1025, 1027}) {
    check("sum", {4, n}, "reduce=block,group=128", "unroll=4");
    check("sum", {4, n}, "group=32", "reduce=grid,splits=4");
  }
}

TEST_P(Cases, SerialRowsAcrossBlocksAndThreads) {
  check("sum", {96, 32}, "", "reduce=thread,rows=32");
}

TEST_P(Cases, RowsKeptInRegisters) {
  for (const int n : {31, 32, 33, 63, 64, 65})
    check("softmax", {6, n}, "reduce=warp,vector=1", "keep=registers");
}

TEST_P(Cases, OneAxisAcrossThreadsAndAnotherSerially) {
  check("sum", {32, 32, 32}, with_group(32), "vector=1", {.axes = Extents{0, 2}});
}

TEST_P(Cases, ProducerAndConsumerAreFused) {
  for (const DType dtype : {DType::f32, DType::f16}) {
    check(kFused, {128, 16, 16}, "", "", {.dtype = dtype, .axes = Extents{1, 2}});
    EXPECT_EQ(program.kernels.size(), 1);
    EXPECT_TRUE(program.plan.scratch.empty());
  }
}

TEST_P(Cases, NoReduction) {
  for (const DType dtype :
       {DType::f16, DType::bf16, DType::f32, DType::f64, DType::i32, DType::i64, DType::boolean}) {
    for (const int vector : {2, 4}) {
      if (rig->target.is_gpu() && vector * size_of(dtype) > rig->target.vector_bytes) continue;
      for (const std::string_view op : {kAdd, kCopy})
        check(op, {vector == 2 ? 1001 : 7}, "", fmt::format("vector={}", vector), {.dtype = dtype});
    }
  }
}

TEST_P(Cases, InfinitiesAndNanAsConstants) {
  for (const DType dtype : {DType::f16, DType::f32, DType::f64})
    check(kSpecials, {13}, "", "", {.dtype = dtype});
}

TEST_P(Cases, WithoutShufflesItIsATree) {
  rig->target.shuffles = false;
  for (const char* cooperation : {"reduce=subwarp", "reduce=warp", "reduce=block"}) {
    const std::string text = check("softmax", {10, 137}, cooperation);
    EXPECT_THAT(text, Not(HasSubstr("shuffle")));
    if (rig->target.is_gpu()) EXPECT_THAT(text, HasSubstr("barrier"));
  }
}

TEST_P(Cases, ColumnSumsAndMoreWarpsThanLanes) {
  const int most = rig->target.max_threads;
  for (const int rows : {2, 16, 64}) {
    check("sum", {700, 70}, fmt::format("reduce=block,rows={},group={}", rows, most / rows),
          "vector_axis=kept", {.axes = Extents{0}});
  }
}

TEST_P(Cases, TwoBlockReductionsInALoopDoNotRace) {
  rig->target.units = 1;
  for (const char* combine : {"tree", rig->target.shuffles ? "shuffle" : "tree"}) {
    check(
        "softmax", {70, 300},
        fmt::format("reduce=block,group=128,rows=1,rows_per_thread=1,waves=1,combine={}", combine));
    check(
        "sum", {70, 300},
        fmt::format("reduce=block,group=128,rows=1,rows_per_thread=1,waves=1,combine={}", combine));
  }
  if (rig->target.max_cluster > 1)
    check("sum", {70, 600}, "reduce=cluster,group=64,splits=2,waves=1");
}

TEST_P(Cases, Clusters) {
  if (rig->target.max_cluster == 1) {
    EXPECT_THROW(check("softmax", {3, 5000}, "", "reduce=cluster"), InputError);
    return;
  }
  for (const char* rest : {"keep=registers,splits=2", "keep=shared,splits=8", "splits=16,group=64",
                           "keep=reload,passes=online,splits=4", "splits=4,combine=tree"}) {
    const std::string code = check("softmax", {3, 5003}, "reduce=cluster", rest);
    EXPECT_THAT(code, HasSubstr("mbarrier_wait"));
    // That would assemble to a GPU-wide fence.
    EXPECT_THAT(code, ::testing::Not(HasSubstr("cluster_arrive")));
  }
  // Partials of 8 and 16 bytes, and too few lanes in a warp for one to each block.
  check("argmax", {3, 900}, "reduce=cluster", "group=64,splits=2", {.dtype = DType::f64});
  for (const char* rest : {"rows=2,group=32,splits=2", "rows=16,group=8,splits=8"}) {
    check("variance", {300, 70}, fmt::format("reduce=cluster,{}", rest),
          "vector_axis=kept,vector=4", {.axes = Extents{0}});
  }
}

TEST_P(Cases, SddmmWithATree) {
  const Operator op = make_operator("sddmm");
  int turn = 0;
  for (const std::int64_t k : {1, 31, 32, 33, 256}) {
    for (const std::int64_t h : {1, 8}) {
      for (const DType dtype : {DType::f16, DType::f32, DType::f64}) {
        const DType index = ++turn % 2 == 0 ? DType::i32 : DType::i64;
        if (is_slow() && turn % 5 != 0) continue;
        const ProblemRequest request{.layouts = {{"row", contiguous(index, {45})}},
                                     .dtype = dtype,
                                     .dtypes = {{"col", index}},
                                     .dims = {{"i", 9}, {"j", 11}, {"h", h}, {"k", k}},
                                     .dynamic = {"e", "h", "k"}};
        const std::string config =
            fmt::format("{},rows={},combine=tree,order=swapped", with_group(32),
                        std::min(32, rig->target.max_threads / 32));
        check("sddmm", {45}, config, "", request);
        if (rig->target.max_threads < 1024 || k < 31 || h == 1) continue;
        const StageSpace space(op, make_problem(op, {45}, request), rig->target);
        EXPECT_TRUE(space.find(space.complete(config)));
      }
    }
  }
}

TEST_P(Cases, AFewHugeRowsOfAGraphAreSplit) {
  const ProblemRequest request{.layouts = {{"offsets", contiguous(DType::i32, {41})}},
                               .dims = {{"e", 3000}, {"j", 30}, {"k", 12}}};
  for (const char* op : {"spmm", "spmm_max"})
    check(op, {41}, "group=2", "reduce=grid,splits=8", request);
}

TEST_P(Cases, WeightGradientsAreAStageWithItsOwnKnobs) {
  check("layer_norm_backward", {300, 70}, "reduce=warp", "dweight.reduce=grid",
        {.dtype = DType::bf16, .dtypes = {{"weight", DType::f32}, {"dweight", DType::f32}}});
  EXPECT_EQ(program.kernels.size(), 3);
}

TEST_P(Cases, AdrenoDefault) {
  // Its kernels run on whichever GPU this is.
  if (!rig->target.is_gpu()) GTEST_SKIP() << "an Adreno schedule is not the CPU's";
  const Target adreno = find_target("opencl:adreno");
  int turn = 0;
  for (const Extents& shape : {Extents{1, 128, 24, 24}, {3, 5, 7, 9}}) {
    for (int set = 1; set < 16; ++set) {
      Extents axes;
      std::int64_t outputs = 1;
      for (int axis = 0; axis < 4; ++axis) {
        if (contains(set, axis)) axes.push_back(axis);
        outputs *= contains(set, axis) ? 1 : shape[axis];
      }
      for (const char* name : {"sum", "max", "min", "argmax", "argmin"}) {
        const Operator op = make_operator(name);
        const StageSpace space(op, make_problem(op, shape, {.axes = axes}), adreno);
        const Schedule schedule = space.schedule("");
        EXPECT_EQ(schedule.reduce, Reduce::thread);
        EXPECT_EQ(schedule.vector_axis, VectorAxis::kept);
        EXPECT_EQ(schedule.vector, outputs % 4 == 0 ? 4 : 1);
        int divisor = 128;
        while (outputs / schedule.vector % divisor != 0) --divisor;
        EXPECT_EQ(schedule.rows, divisor);
        if (++turn % (is_slow() ? 13 : 3) == 0)
          check(name, shape, "", format_schedule(schedule), {.axes = axes});
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(On, Cases, every_target(), target_name);

}  // namespace
}  // namespace warpfold::testing
