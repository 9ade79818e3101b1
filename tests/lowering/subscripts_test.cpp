// Affine subscripts: what they read, and that they cost no more than strides.

#include <gmock/gmock.h>

#include "ir/visit.hpp"
#include "lowering/draws.hpp"
#include "lowering/fixture.hpp"

namespace warpfold::testing {
namespace {

Operator slice_at(const std::string& position) {
  return make_operator(
      "name = 'slice'\ninputs = ['x[k]']\noutputs = ['y[n]']\nscalars = { step = 3 }\n"
      "compute = ['y[n] = x[" +
      position + "]']");
}

using Subscripts = OnTarget;

TEST_P(Subscripts, DrawsAreRight) {
  const std::uint64_t first = std::stoull(fingerprint(GetParam()), nullptr, 16) % 1000 * 1000;
  for (std::uint64_t seed = first; seed < first + (is_slow() ? 8 : 40); ++seed)
    EXPECT_EQ(check_subscript_draw(*rig, seed), "") << "seed " << seed;
}

TEST_P(Subscripts, ReadZeroOutOfRange) {
  constexpr std::int64_t kSize = 37;
  constexpr std::int64_t kCount = 50;
  const std::tuple<const char*, std::int64_t, std::int64_t> cases[] = {
      {"n - 3", 1, -3},
      {"2 * n + 1", 2, 1},
      {"size(k) + 1 - n", -1, kSize + 1},
      {"(n - 2) * step", 3, -6},
      {"(n - 1) * 1099511627776", std::int64_t{1} << 40, -(std::int64_t{1} << 40)}};
  for (const auto& [position, step, first] : cases) {
    const Operator op = slice_at(position);
    const OperatorSpace space(op, make_problem(op, {kSize}, {.dims = {{"n", kCount}}}),
                              rig->target);
    Tensor x(space.problem().tensors[0].layout);
    for (std::int64_t k = 0; k < kSize; ++k) x.set(k, 100 + k);
    const Tensor y = rig->run(space, space.complete("vector_axis=kept,vector=4"), {x})[0];
    for (std::int64_t n = 0; n < kCount; ++n) {
      const std::int64_t k = first + step * n;
      EXPECT_EQ(y.at(n), k >= 0 && k < kSize ? 100 + k : 0) << position << " at " << n;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(On, Subscripts, every_target(), target_name);

// The loads of a kernel that takes one vector of 4 at a time.
struct SliceLoads {
  SliceLoads(const char* target, const std::string& position, std::int64_t size,
             std::int64_t count) {
    const Operator op = slice_at(position);
    const OperatorSpace space(op, make_problem(op, {size}, {.dims = {{"n", count}}}),
                              find_target(target));
    const ir::Program program =
        lower(space, space.complete("vector_axis=kept,vector=4,rows=1,rows_per_thread=1"));
    add(program.kernels[0], program.kernels[0].body);
  }

  void add(const ir::Kernel& kernel, const ir::Block& block) {
    for (const ir::Statement& statement : block) {
      ir::match(
          statement,
          [&](const ir::Compute& each) {
            if (each.op == ir::Op::constant) constants[each.result] = each.integer;
          },
          [&](const ir::Load& load) {
            lanes.push_back(kernel.types[load.result].lanes);
            if (constants.contains(load.access.offset))
              offsets.push_back(constants.at(load.access.offset));
          },
          [&](const ir::For& loop) { add(kernel, loop.body); },
          [&](const ir::If& branch) {
            add(kernel, branch.then);
            add(kernel, branch.otherwise);
          },
          [](const auto&) {});
    }
  }

  std::map<ir::Value, std::int64_t> constants;
  std::vector<int> lanes;
  Extents offsets;  // Those that are constant.
};

TEST(Traffic, AShuffledLoadStaysBetweenItsOutermostElements) {
  using ::testing::UnorderedElementsAre;
  EXPECT_THAT(SliceLoads("cpu", "2 * n", 7, 4).offsets, UnorderedElementsAre(0, 3));
  EXPECT_THAT(SliceLoads("cpu", "6 - 2 * n", 7, 4).offsets, UnorderedElementsAre(0, 3));
}

TEST(SubscriptLoads, AreWholeVectorsWithASlowPathOnlyIfTheRangeIsInDoubt) {
  using ::testing::ElementsAre;
  EXPECT_THAT(SliceLoads("cpu", "n + 1", 65, 64).lanes, ElementsAre(4));
  EXPECT_THAT(SliceLoads("cpu", "n + 1", 64, 64).lanes, ElementsAre(4, 1, 1, 1, 1));
  EXPECT_THAT(SliceLoads("cpu", "size(k) - 1 - n", 64, 64).lanes, ElementsAre(4));
  EXPECT_THAT(SliceLoads("cpu", "2 * n + 1", 128, 64).lanes, ElementsAre(4, 4));
  EXPECT_THAT(SliceLoads("nvptx:sm_90", "n + 4", 68, 64).lanes, ElementsAre(4));
}

TEST(SubscriptLoads, AReversalIsInRangeForAnySize) {
  const auto stays_within = [](const std::string& position) {
    const Operator op =
        make_operator("name = 'f'\ninputs = ['x[n]']\noutputs = ['y[n]']\ncompute = ['y[n] = x[" +
                      position + "]']");
    const Stage stage = make_stages(op, make_problem(op, {8}, {.dynamic = {"n"}})).front();
    return stage.affine[stage.op.nodes.back().operands[0]].stays_within(stage.problem, 0);
  };
  EXPECT_TRUE(stays_within("size(n) - 1 - n"));
  EXPECT_TRUE(stays_within("size(n) - 1"));
  for (const char* position : {"size(n) - n", "size(n) - 2 - n", "7 - n", "1", "n + 1", "2 * n"})
    EXPECT_FALSE(stays_within(position)) << position;
}

TEST(SubscriptLoads, AConvolutionIsTiledAlongItsPositions) {
  const Operator op = make_operator(
      "name = 'conv'\ninputs = ['x[b, c, s]', 'w[o, c, r]']\noutputs = ['y[b, o, t]']\n"
      "compute = ['y[b, o, t] = sum(c, r: x[b, c, t + r - 1] * w[o, c, r])']");
  const Rig rig("cpu");
  const Problem problem =
      make_problem(op, {2, 16, 100}, {.dims = {{"o", 16}, {"r", 3}, {"t", 100}}});
  const OperatorSpace space(op, problem, rig.target);
  EXPECT_FALSE(space.stage(0).gathers());
  EXPECT_THAT(space.format(space.default_config()), ::testing::HasSubstr("family=tiled"));
  EXPECT_EQ(rig.fault(lower(space, space.default_config()), make_formula_oracle(op, problem)), "");
}

}  // namespace
}  // namespace warpfold::testing
