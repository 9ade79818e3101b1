// What deployment relies on: running in place, any layout, and batch invariance.

#include <gmock/gmock.h>

#include <cstring>

#include "devices/dispatch.hpp"
#include "lowering/draws.hpp"
#include "lowering/fixture.hpp"
#include "measure/inputs.hpp"

namespace warpfold::testing {
namespace {

using ::testing::UnorderedElementsAreArray;
using Words = std::vector<std::string>;

Words aliases_of(std::string_view name, const Extents& shape, const ProblemRequest& request = {}) {
  const Operator op = make_operator(name);
  const OperatorSpace space(op, make_problem(op, shape, request), find_target("cpu"));
  const ir::Program program = lower(space, space.default_config());
  Words pairs;
  for (const auto [output, input] : program.plan.aliases)
    pairs.push_back(op.signature.tensors[output].name + "=" + op.signature.tensors[input].name);
  return pairs;
}

TEST(Aliases, AreOnlyOfInputsThatNothingWantsAfterwards) {
  EXPECT_EQ(aliases_of("layer_norm", {8, 40}), Words{"y=x"});
  EXPECT_THAT(aliases_of("add_rms_norm", {8, 40}),
              UnorderedElementsAreArray({"y=x", "y=residual", "total=x", "total=residual"}));
  EXPECT_EQ(aliases_of("sum", {8, 40}), Words{});
  EXPECT_EQ(aliases_of("softmax", {8, 40}, {.dtypes = {{"y", DType::f16}}}), Words{});
  EXPECT_EQ(aliases_of("name = 'shift'\ninputs = ['x[m, n]']\noutputs = ['y[m, n]']\n"
                       "compute = ['y[m, n] = x[m, n] - x[m, n - 1]']",
                       {8, 40}),
            Words{});
}

using Promises = OnTarget;

// The outputs' bytes, with one of them written over an input.
std::vector<Tensor> run_in_place(const Rig& rig, const ir::Program& program, const Problem& problem,
                                 std::vector<Tensor> tensors, Alias alias) {
  std::vector<std::unique_ptr<Buffer>> buffers;
  std::vector<Pointer> origins;
  for (std::size_t t = 0; t < tensors.size(); ++t) {
    buffers.push_back(rig.device->allocate(problem.tensors[t].layout.bytes()));
    if (!problem.tensors[t].output) buffers[t]->write(0, tensors[t].storage);
    origins.push_back({buffers[t].get()});
  }
  origins[alias.output] = origins[alias.input];
  const auto scratch = rig.device->allocate(program.plan.scratch_bytes(problem));
  rig.load(program)->run(make_dispatches(program.plan, problem, origins, {scratch.get()}));
  for (std::size_t t = 0; t < tensors.size(); ++t) {
    tensors[t] = Tensor(problem.tensors[t].layout);
    origins[t].buffer->read(0, tensors[t].storage);
  }
  return tensors;
}

TEST_P(Promises, InPlaceGivesTheSameBits) {
  Random random(1);
  int runs = 0;
  const char* const swap =
      "name = 'swap'\ninputs = ['a[m, n]', 'b[m, n]']\noutputs = ['c[m, n]', 'd[m, n]']\n"
      "compute = ['c[m, n] = b[m, n]', 'd[m, n] = a[m, n]']";
  for (const char* name :
       {"softmax", "add_rms_norm", "layer_norm_backward", "softmax_backward", swap, "cumsum"}) {
    const Operator op = make_operator(name);
    for (int draw = 0; draw < (is_slow() ? 1 : 4); ++draw) {
      const Problem problem = make_problem(op, {5, draw % 2 == 0 ? 301 : 64});
      const OperatorSpace space(op, problem, rig->target);
      const ir::Program program = lower(space, draw_config(space, random));
      const std::vector<Tensor> inputs = random_inputs(op.signature, problem, draw);
      const std::vector<Tensor> apart =
          run_plan(*rig->device, program.plan, *rig->load(program), problem, inputs, rig->bounds());
      for (const Alias alias : program.plan.aliases) {
        const std::vector<Tensor> together = run_in_place(*rig, program, problem, inputs, alias);
        for (const Output& output : op.outputs)
          EXPECT_TRUE(together[output.tensor].storage == apart[output.tensor].storage)
              << program.title;
        ++runs;
      }
    }
  }
  EXPECT_GE(runs, 11);
}

TEST(Aliases, HoldWhileStoresAreCombined) {
  const Rig rig("cpu");
  const Operator op = make_operator("softmax");
  const Problem problem = make_problem(op, {333, 37});
  const OperatorSpace space(op, problem, rig.target);
  const ir::Program program =
      lower(space, space.complete("rows=7,rows_per_thread=2,stream=stores"));
  ASSERT_FALSE(program.kernels[0].shared.empty());
  const std::vector<Tensor> inputs = random_inputs(op.signature, problem, 0);
  const Alias alias = program.plan.aliases.at(0);
  EXPECT_TRUE(run_in_place(rig, program, problem, inputs, alias)[alias.output].storage ==
              run_plan(*rig.device, program.plan, *rig.load(program), problem, inputs,
                       rig.bounds())[alias.output]
                  .storage);
}

TEST_P(Promises, AKernelForAnyLayoutTakesOtherStrides) {
  const Operator op = make_operator("layer_norm");
  const auto view = [&](const Extents& shape, const Extents& strides) {
    return make_problem(
        op, shape, {.layouts = {{"x", {DType::f32, shape, strides, 4}}}, .dynamic = {"m", "n"}});
  };
  Problem nominal = view({4, 6, 50}, {400, 60, 1});
  nominal.any_layout = true;
  const OperatorSpace space(op, nominal, rig->target);
  const ir::Program program = lower(space, space.default_config());
  for (const Problem& other : {view({3, 5, 70}, {1, 3, 15}), view({2, 7, 9}, {-300, 0, -2})}) {
    ASSERT_EQ(program.plan.refusal(other), std::nullopt);
    EXPECT_EQ(rig->fault(program, make_formula_oracle(op, other)), "");
  }
  EXPECT_EQ(program.plan.refusal(view({1 << 12, 1 << 12, 1 << 9}, {1, 1 << 12, 1 << 24})),
            std::nullopt);
}

// A row of an odd length starts at another alignment in each place of the batch.
TEST_P(Promises, ARowHasTheSameBitsAloneAndInAnyBatch) {
  constexpr std::int64_t kRows = 7;
  constexpr std::int64_t kLength = 1001;
  Random random(2);
  for (const char* name : {"softmax", "variance", "cumsum"}) {
    const Operator op = make_operator(name);
    const Problem batch = make_problem(op, {kRows, kLength}, {.batch_invariant = true});
    const Problem single = make_problem(op, {1, kLength}, {.batch_invariant = true});
    const OperatorSpace space(op, batch, rig->target);
    for (int draw = 0; draw < (is_slow() ? 1 : 4); ++draw) {
      const ir::Program program =
          lower(space, draw == 0 ? space.default_config() : draw_config(space, random));
      const auto module = rig->load(program);
      const auto run = [&](const Problem& problem, const std::vector<Tensor>& inputs) {
        return run_plan(*rig->device, program.plan, *module, problem, inputs, rig->bounds())[1];
      };
      const std::vector<Tensor> inputs = random_inputs(op.signature, batch, draw);
      const Tensor all = run(batch, inputs);
      for (std::int64_t row = 0; row < kRows; ++row) {
        Tensor x(single.tensors[0].layout);
        std::memcpy(x.origin(), inputs[0].origin() + row * x.layout.bytes(), x.layout.bytes());
        const Tensor y = run(single, {x, {}});
        EXPECT_EQ(std::memcmp(y.origin(), all.origin() + row * y.layout.bytes(), y.layout.bytes()),
                  0)
            << program.title << ", row " << row;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(On, Promises, every_target(), target_name);

}  // namespace
}  // namespace warpfold::testing
