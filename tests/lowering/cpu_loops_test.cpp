// The CPU's loops over symbolic sizes, and what it decides from those at run time.

#include <gmock/gmock.h>

#include "backends/backend.hpp"
#include "lowering/rig.hpp"

namespace warpfold::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

ir::Program lowered_for(const Target& target, std::string_view name, const Extents& shape,
                        const ProblemRequest& request, std::string_view config) {
  const Operator op = make_operator(name);
  const OperatorSpace space(op, make_problem(op, shape, request), target);
  return lower(space, config.empty() ? space.default_config() : space.complete(config));
}

std::string fault_at(const Rig& rig, const ir::Program& program, std::string_view name,
                     const Extents& shape, const ProblemRequest& request) {
  const Operator op = make_operator(name);
  const Problem problem = make_problem(op, shape, request);
  if (const auto refusal = program.plan.refusal(problem)) return *refusal;
  return rig.fault(program, make_formula_oracle(op, problem));
}

// The stores of a block and of all that it holds, as streaming or not.
void collect_stores(const ir::Block& block, std::vector<bool>& streaming) {
  for (const ir::Statement& statement : block) {
    if (const auto* store = std::get_if<ir::Store>(&statement.node)) {
      if (!store->access.shared) streaming.push_back(store->access.streaming);
    } else if (const auto* loop = std::get_if<ir::For>(&statement.node)) {
      collect_stores(loop->body, streaming);
    } else if (const auto* choice = std::get_if<ir::If>(&statement.node)) {
      collect_stores(choice->then, streaming);
      collect_stores(choice->otherwise, streaming);
    }
  }
}

TEST(SymbolicRows, HaveAVersionWithoutStreamingStores) {
  Rig rig("cpu");
  rig.target.cache_bytes = 64 << 10;
  const ProblemRequest symbolic{.dynamic = {"m", "n"}};
  const ir::Program program =
      lowered_for(rig.target, "softmax", {64, 512}, symbolic, "keep=reload,stream=stores");
  const auto& choice = std::get<ir::If>(program.kernels[0].body.back().node);
  std::vector<bool> large;
  std::vector<bool> small;
  collect_stores(choice.then, large);
  collect_stores(choice.otherwise, small);
  EXPECT_THAT(large, ::testing::Contains(true));
  EXPECT_THAT(small, ::testing::AllOf(::testing::Contains(false), ::testing::Each(false)));
  for (const Extents& shape : {Extents{2, 16}, {200, 31}, {200, 32}, {3, 2049}})
    EXPECT_EQ(fault_at(rig, program, "softmax", shape, symbolic), "");
}

TEST(SymbolicRows, OfSeveralDimsAreRightInRuns) {
  const Rig rig("cpu");
  const ProblemRequest symbolic{.dynamic = {"b", "c", "s"}};
  const ir::Program program = lowered_for(rig.target, "batch_norm_training", {8, 4, 64}, symbolic,
                                          "vector_axis=reduced,reduce=thread,keep=reload,unroll=2");
  for (const Extents& shape : {Extents{2, 2, 2}, {3, 5, 49}, {200, 3, 8}, {2, 2, 3001}})
    EXPECT_EQ(fault_at(rig, program, "batch_norm_training", shape, symbolic), "");
}

// The lanes past a row's end hold 0 / 0, which must not reach the sum.
TEST(RaggedRows, SumOnlyTheQuotientsThatExist) {
  const Rig rig("cpu");
  constexpr std::string_view kQuotients =
      "name = 'q'\ninputs = ['a[i, j]', 'b[j]']\noutputs = ['y[i]']\n"
      "compute = 'y[i] = sum(j: a[i, j] / b[j])'";
  for (const std::int64_t width : {5, 9}) {
    const ProblemRequest request{.layouts = {{"a", {DType::f32, {5, width}, {width, 1}, 4}}}};
    for (const char* config :
         {"", "vector_axis=reduced,vector=4", "vector_axis=reduced,vector=8"}) {
      const ir::Program program = lowered_for(rig.target, kQuotients, {5, width}, request, config);
      EXPECT_EQ(fault_at(rig, program, kQuotients, {5, width}, request), "");
    }
  }
}

TEST(Sharing, FollowsTheWorkAndNotOnlyTheElements) {
  const auto sharing = [](std::string_view name, const Extents& shape) {
    const Operator op = make_operator(name);
    const ir::Program program = lowered_for(find_target("cpu:avx2"), name, shape, {}, "");
    return sharing_of(program.plan.launches.front(), make_problem(op, shape));
  };
  EXPECT_EQ(sharing("copy", {16384}), Sharing::none);
  EXPECT_EQ(sharing("copy", {65536}), Sharing::evenly);
  EXPECT_EQ(sharing("gelu", {16384}), Sharing::evenly);
  EXPECT_EQ(sharing("sum", {16, 512}), Sharing::none);
  EXPECT_EQ(sharing("sum", {2048, 8}), Sharing::evenly);
  EXPECT_EQ(sharing("sum", {4096, 512}), Sharing::on_demand);
}

TEST(ByteProducts, HaveAVersionForVnniThatTheLoaderChooses) {
  for (const char* name : {"cpu:avx2", "cpu:avx512"}) {
    const Target target = find_target(name);
    const std::string code =
        emit(lowered_for(target, "linear_q4_0_int8", {1, 2048}, {.dims = {{"n", 64}}}, ""), target,
             Form::assembly);
    const std::size_t vnni = code.find("kernel1_vnni:");
    ASSERT_NE(vnni, std::string::npos) << name;
    EXPECT_THAT(code.substr(0, vnni), Not(HasSubstr("vpdpbusd"))) << name;
    EXPECT_THAT(code.substr(vnni), HasSubstr("vpdpbusd")) << name;
    EXPECT_THAT(code.substr(vnni), Not(HasSubstr("vpmaddubsw"))) << name;
    EXPECT_THAT(code, ContainsRegex("kernel1, *@gnu_indirect_function")) << name;
  }
}

}  // namespace
}  // namespace warpfold::testing
