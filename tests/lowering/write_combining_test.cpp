// Streaming stores for ragged rows on the CPU.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "base/numbers.hpp"
#include "lowering/fixture.hpp"
#include "schedule/rowwise/write_combining.hpp"

namespace warpfold::testing {
namespace {

using Parts = WriteCombining::Parts;

// Its outputs have lines of different lengths.
constexpr std::string_view kTwoWidths = R"toml(
name = "two_widths"
inputs = ["x[m, n]"]
outputs = ["y[m, n]", "above[m, n]: bool", "peak[m]"]
axis = "n"
compute = ["peak[m] = max(n: x[m, n])", "y[m, n] = x[m, n] - peak[m]",
           "above[m, n] = x[m, n] > min(n: x[m, n])"])toml";

constexpr std::string_view kBias = R"toml(
name = "bias"
inputs = ["x[m, n]", "b[n]"]
outputs = ["y[m, n]"]
compute = ["y[m, n] = x[m, n] + b[n]"])toml";

Parts parts_of(const OperatorSpace& space, const Config& config) {
  return find_write_combining(std::get<Geometry>(space.decode(0, config[0]))).parts;
}

Parts parts_of(const Extents& shape, std::string_view config, const ProblemRequest& request = {}) {
  const Operator op = make_operator("softmax");
  const OperatorSpace space(op, make_problem(op, shape, request), find_target("cpu:avx512"));
  return parts_of(space, config.empty() ? space.default_config() : space.complete(config));
}

TEST(WriteCombining, IsTheDefaultOnlyForLargeRaggedOutputs) {
  EXPECT_EQ(parts_of({65536, 37}, ""), Parts::tiles);
  EXPECT_EQ(parts_of({32, 1000, 49}, "", {.axes = Extents{1}}), Parts::steps);
  EXPECT_EQ(parts_of({65536, 32}, ""), Parts::none);
  EXPECT_EQ(parts_of({64, 37}, ""), Parts::none);
}

TEST(WriteCombining, NeedsAnUnbrokenAlignedRun) {
  constexpr std::string_view kConfig = "rows=16,stream=stores";
  const auto with_output = [&](const Extents& strides, int alignment) {
    return parts_of({99, 37}, kConfig,
                    {.layouts = {{"y", {DType::f32, {99, 37}, strides, alignment}}}});
  };
  EXPECT_EQ(with_output({37, 1}, 64), Parts::tiles);
  EXPECT_EQ(with_output({37, 1}, 16), Parts::none);
  EXPECT_EQ(with_output({38, 1}, 64), Parts::none);
  EXPECT_EQ(with_output({1, 99}, 64), Parts::none);
  EXPECT_EQ(parts_of({99, 37}, kConfig, {.dynamic = {"n"}}), Parts::none);
  EXPECT_EQ(parts_of({3, 500, 49}, "vector_axis=kept,vector=16,rows_per_thread=2,stream=stores",
                     {.axes = Extents{1}}),
            Parts::none);
}

class WriteCombiner : public OnTarget {
 protected:
  ir::Program check(std::string_view name, const Extents& shape, const std::string& text,
                    Parts parts, const ProblemRequest& request = {}) {
    const Operator op = make_operator(name);
    const Problem problem = make_problem(op, shape, request);
    const OperatorSpace space(op, problem, rig->target);
    const Config config = space.complete(text + ",reduce=thread,stream=stores");
    const ir::Program program = lower(space, config);
    EXPECT_EQ(parts_of(space, config), parts) << program.title;
    EXPECT_THAT(ir::print(program), ::testing::HasSubstr("align 64 streaming")) << program.title;
    EXPECT_EQ(rig->fault(program, make_formula_oracle(op, problem)), "");
    return program;
  }

  int between(int least, int most) {
    return least + static_cast<int>(random_.below(most - least + 1));
  }
  int odd_up_to(int most) { return between(2, most - 1) | 1; }
  DType any_float() {
    return std::array{DType::f32, DType::f32, DType::bf16, DType::f64}[random_.below(4)];
  }
  const char* any_keep() { return std::array{"reload", "shared"}[random_.below(2)]; }

 private:
  Random random_{7};
};

// A `rows` that is not a power of two makes blocks meet inside a line, and a large one turns the
// ring.
TEST_P(WriteCombiner, ShortRowsOfABlock) {
  for (const std::string_view op : {{"softmax"}, {"add_rms_norm"}, kTwoWidths}) {
    for (const int rows : {2, 3, 16, 301}) {
      check(op, {between(700, 900), odd_up_to(rows == 2 ? 4 : 80)},
            fmt::format("vector_axis=reduced,vector=8,rows={},rows_per_thread={}", rows,
                        between(1, 3)),
            Parts::tiles, {.dtype = any_float()});
    }
  }
}

TEST_P(WriteCombiner, TheLargestPartFitsTheRing) {
  check("softmax", {41, 1023}, "vector=16,rows=19,rows_per_thread=1,keep=reload", Parts::tiles);
}

TEST_P(WriteCombiner, VectorsThatEndWithEachRow) {
  for (const int each : {1, 2, 3}) {
    check(kBias, {between(200, 300), odd_up_to(90)},
          fmt::format("vector_axis=kept,vector=16,rows=333,rows_per_thread={}", each), Parts::tiles,
          {.dtype = any_float()});
  }
}

TEST_P(WriteCombiner, RowsSideBySide) {
  for (const std::string_view op : {{"softmax"}, kTwoWidths}) {
    for (const int unroll : {1, 3, 4}) {
      const int width = odd_up_to(50);
      const std::string config =
          fmt::format("vector_axis=kept,vector=16,rows_per_thread={},unroll={},keep={}",
                      ceil_div(width, 16), unroll, any_keep());
      // With no fma, so many exponentials in f64 take a minute to compile.
      const ProblemRequest request{.dtype = op == kTwoWidths ? any_float() : DType::f32,
                                   .axes = Extents{1}};
      check(op, {3, between(900, 1100), width}, config, Parts::steps, request);
      check(op, {between(90, 110), 5, width}, config + ",rows=37", Parts::tiles, request);
    }
  }
}

TEST_P(WriteCombiner, OneBinaryServesEveryCountOfRows) {
  const Operator op = make_operator("softmax");
  const ProblemRequest request{.dynamic = {"m"}};
  const ir::Program program =
      check("softmax", {500, 37}, "rows=100,rows_per_thread=2", Parts::tiles, request);
  for (const int rows : {2, 3, 199, 200, 201, 1001})
    EXPECT_EQ(rig->fault(program, make_formula_oracle(op, make_problem(op, {rows, 37}, request))),
              "");
}

std::vector<std::string> host_and_lowest() {
  if (find_target("cpu").arch == "neon") return {"cpu"};
  return {"cpu", "cpu:sse2"};
}

INSTANTIATE_TEST_SUITE_P(On, WriteCombiner, ::testing::ValuesIn(host_and_lowest()), target_name);

}  // namespace
}  // namespace warpfold::testing
