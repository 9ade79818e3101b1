// Scans, against values that are known without the reference, and on random draws.

#include <gmock/gmock.h>

#include "lowering/draws.hpp"
#include "lowering/fixture.hpp"
#include "schedule/explain.hpp"

namespace warpfold::testing {
namespace {

using ScanFamily = OnTarget;

TEST_P(ScanFamily, DrawsAreRight) {
  const std::uint64_t first = std::stoull(fingerprint(GetParam()), nullptr, 16) % 1000 * 1000;
  for (std::uint64_t seed = first; seed < first + (is_slow() ? 8 : 40); ++seed)
    EXPECT_EQ(check_scan_draw(*rig, seed), "") << "seed " << seed;
}

TEST_P(ScanFamily, GiveTriangularNumbersThatPassAnI32) {
  constexpr std::int64_t kLength = 5003;
  constexpr std::int64_t kUnit = 1000;
  const Operator op = make_operator("cumsum");
  const OperatorSpace space(op, make_problem(op, {3, kLength}, {.dtype = DType::i32}), rig->target);
  Tensor x(space.problem().tensors[0].layout);
  for (std::int64_t i = 0; i < 3 * kLength; ++i) x.set(i, kUnit * (i % kLength + 1));
  const std::string group = rig->target.is_gpu() ? ",group=64" : "";
  for (const std::string config : {"vector_axis=reduced,vector=4,unroll=2,rows=1,splits=1",
                                   "vector_axis=reduced,vector=2,unroll=1,rows=2,splits=5",
                                   "vector_axis=kept,vector=2,unroll=4,rows=2,splits=3"}) {
    const Tensor y = rig->run(space, space.complete(config + group), {x})[0];
    ASSERT_EQ(y.layout.dtype, DType::i64);
    for (std::int64_t i = 0; i < 3 * kLength; ++i) {
      const std::int64_t count = i % kLength + 1;
      ASSERT_EQ(y.at(i), kUnit * count * (count + 1) / 2) << config << ", element " << i;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(On, ScanFamily, every_target(), target_name);

// "s" for each stage that scans, and "r" for any other.
std::string stages_of(const std::string& formula) {
  const Operator op = make_operator(
      "name = 'f'\ninputs = ['x[m, n]']\noutputs = ['y[m, n]']\ncompute = ['y[m, n] = " + formula +
      "']");
  std::string kinds;
  for (const Stage& stage : make_stages(op, make_problem(op, {4, 50})))
    kinds += stage.rows.scan_depth > 0 ? 's' : 'r';
  return kinds;
}

TEST(ScanStages, FuseWhateverIsElementwise) {
  EXPECT_EQ(stages_of("log(cumsum(n: exp(x[m, n]))) - cummax(n: x[m, n])"), "s");
  EXPECT_EQ(stages_of("cumsum(n: x[m, n]) / sum(n: x[m, n])"), "rs");
  EXPECT_EQ(stages_of("cumsum(n: x[m, n]) - max(n: cumsum(n: x[m, n]))"), "sr");
  EXPECT_EQ(stages_of("cummax(n: cumsum(n: x[m, n])) - cumsum(n: x[m, n])"), "ss");
  EXPECT_EQ(stages_of("cumsum(m: cumsum(n: x[m, n]))"), "ss");
}

TEST(ScanStages, OneLongRowFillsAGpu) {
  const Operator op = make_operator("cumsum");
  const OperatorSpace space(op, make_problem(op, {1 << 26}), find_target("", "H100"));
  const Plan plan = lower(space, space.default_config()).plan;
  ASSERT_EQ(plan.launches.size(), 2);
  EXPECT_GE(plan.launches[1].blocks.evaluate(space.problem()), space.target().units);
}

TEST(ScanStages, AreExplained) {
  EXPECT_EQ(explain_schedule("family=scan,vector_axis=reduced,vector=4,group=128,rows=1,unroll=1,"
                             "splits=8,stream=none",
                             false, {}),
            "128 threads scan each row; loads are 4 elements wide along the row; each row is cut "
            "into 8 parts, whose totals an earlier kernel finds.");
}

}  // namespace
}  // namespace warpfold::testing
