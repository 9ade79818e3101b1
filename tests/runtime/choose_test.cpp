#include "runtime/arch_compatibility.hpp"
#include "runtime/rig.hpp"

namespace warpfold::rig {
namespace {

// Every kernel here is one generic softmax, told apart by the name in place of its config.
class Choosing : public BundleTest {
 protected:
  Choosing() {
    tuned = add("softmax", request_of({64, 512}, {"m", "n"}), {.config = "keep=reload"});
    contents.entries.clear();
  }
  std::string chosen(const Extents& shape) {
    return Call("softmax", request_of(shape)).prepare(open())->config;
  }

  BundleContents::Entry tuned;
};

TEST_F(Choosing, NearnessGoesIndexByIndexAndTheRowWeighsMost) {
  add_copy("tall", {1024, 64}, host);
  add_copy("wide", {64, 1024}, host);
  EXPECT_EQ(chosen({900, 70}), "tall");
  EXPECT_EQ(chosen({70, 900}), "wide");
  EXPECT_EQ(chosen({1024, 400}), "wide");
  add_copy("first", {64, 1024}, host).rank = -1;
  EXPECT_EQ(chosen({70, 900}), "first");
}

TEST_F(Choosing, AKernelThatDoesNotFitIsPassedOver) {
  add_copy("near", {8, 100}, host);
  contents.kernels.back().plan.guard.sizes[1].most = 128;
  EXPECT_THAT([&] { chosen({8, 129}); },
              fails_as(WARPFOLD_NO_KERNEL, "the nearest, for near, does not"));
  add_copy("fallback", {}, host).fallback = true;
  EXPECT_EQ(chosen({8, 129}), "fallback");
  add_copy("far", {9000, 9000}, host);
  EXPECT_EQ(chosen({8, 129}), "far");
  EXPECT_EQ(chosen({8, 128}), "near");
  const Call doubles("softmax",
                     {.layouts = {{"x", contiguous(DType::f64, {8, 8})}}, .dtype = DType::f64});
  EXPECT_THAT([&] { doubles.prepare(open()); }, fails_as(WARPFOLD_NO_KERNEL, "x must be f32"));
}

TEST_F(Choosing, ATunedKernelBeatsTheFallbackOnlyWithinItsLimits) {
  add_copy("tuned", {16, 1024}, host).limits = {{{5, 513}, {16, 1024}}, {{1, 17}, {1, 24}}};
  EXPECT_EQ(chosen({256, 16}), "tuned") << "nothing else runs it";
  add_copy("fallback", {}, host).fallback = true;
  for (const Extents& within : {Extents{5, 513}, {16, 1024}, {1, 20}})
    EXPECT_EQ(chosen(within), "tuned");
  for (const Extents& outside : {Extents{256, 16}, {4, 513}, {17, 1024}, {16, 512}, {2, 20}})
    EXPECT_EQ(chosen(outside), "fallback");
  add_copy("nowhere", {256, 16}, host).limits.emplace();
  EXPECT_EQ(chosen({256, 16}), "fallback");
}

TEST_F(Choosing, ATimeIsOnlyForItsOwnProblemAndDevice) {
  add_copy("other layout", tuned.sizes, host).rank = -1;
  tuned.time_us = 12.5;
  contents.entries.push_back(tuned);
  const auto told = [&](const ProblemRequest& request) {
    const runtime::Plan plan = Call("softmax", request).prepare(open());
    return std::pair(plan->match, plan->time_us);
  };
  const std::pair untimed(WARPFOLD_NEAREST, 0.0);
  EXPECT_EQ(told(request_of({64, 512})), std::pair(WARPFOLD_EXACT, 12.5));
  EXPECT_EQ(told(request_of({8, 8, 512})), std::pair(WARPFOLD_EXACT, 12.5));
  contents.entries.erase(contents.entries.begin());
  EXPECT_EQ(told(request_of({65, 512})), untimed);
  const Layout padded{DType::f32, {64, 512}, {528, 1}};
  EXPECT_EQ(told({.layouts = {{"x", padded}, {"y", padded}}}), untimed);
  ++contents.devices[0].units;
  EXPECT_EQ(told(request_of({64, 512})), untimed);
  contents.devices[0] = {Api::cpu, "Another", host.arch, host.units};
  EXPECT_EQ(told(request_of({64, 512})), untimed);
}

TEST_F(Choosing, ABatchInvariantChoiceIgnoresTheBatch) {
  contents.entries.push_back(tuned);
  add_copy("first", {1, 256}, host).batch_invariant = true;
  BundleContents::Entry& exact = add_copy("second", tuned.sizes, host);
  exact.batch_invariant = true;
  exact.problem = tuned.problem + " invariant";
  add_copy("earlier rank", {4096, 512}, host).batch_invariant = true;
  contents.entries.back().rank = -1;
  for (const std::int64_t rows : {1, 64, 300}) {
    EXPECT_EQ(chosen({rows, 512}), "earlier rank");
    EXPECT_EQ(chosen({rows, 200}), "first");
  }
  EXPECT_EQ(Call("softmax", request_of({2, 8})).prepare(open())->batch_invariant, 1);
}

TEST_F(Choosing, TheSameModelComesFirstAndForeignCodeNever) {
  add_copy("foreign", {8, 8},
           {Api::cpu, host.model, host.arch == "neon" ? "sse2" : "neon", host.units});
  add_copy("gpu", {8, 8}, {Api::cuda, "H100", "sm_90"});
  EXPECT_THAT([&] { chosen({8, 8}); }, fails_as(WARPFOLD_NO_KERNEL, "H100 (sm_90)"));
  add_copy("other model", {8, 8}, {Api::cpu, "Another", host.arch, host.units});
  EXPECT_EQ(chosen({8, 8}), "other model");
  add_copy("other units", {80, 80}, {Api::cpu, host.model, host.arch, host.units + 1});
  EXPECT_EQ(chosen({8, 8}), "other units");
  add_copy("own", {800, 800}, host);
  EXPECT_EQ(chosen({8, 8}), "own");
}

TEST(ArchCompatibility, FollowsEachLineOfArchitectures) {
  const auto gap = [](Api api, const char* made_for, const char* here) {
    const auto kin = compatibility({api, "A", made_for}, {.api = api, .model = "B", .arch = here});
    return kin ? kin->generations : -1;
  };
  EXPECT_EQ(gap(Api::cpu, "sse2", "avx512"), 2);
  EXPECT_EQ(gap(Api::cpu, "avx512", "avx2"), -1);
  EXPECT_EQ(gap(Api::cpu, "sse2", "neon"), -1);
  EXPECT_EQ(gap(Api::cuda, "sm_90", "sm_100"), 10);
  EXPECT_EQ(gap(Api::cuda, "sm_100", "sm_90"), -1);
  EXPECT_EQ(gap(Api::cuda, "sm_90a", "sm_100"), -1);
  EXPECT_EQ(gap(Api::hip, "gfx942", "gfx942"), 0);
  EXPECT_EQ(gap(Api::hip, "gfx90a", "gfx942"), -1);

  const DeviceInfo h100{
      .api = Api::cuda, .model = "NVIDIA H100 80GB HBM3", .arch = "sm_90", .units = 132};
  EXPECT_EQ(compatibility({Api::cuda, h100.model, "sm_90", 132}, h100)->model,
            ArchCompatibility::Model::timed_here);
  EXPECT_EQ(compatibility({Api::cuda, h100.model, "sm_89", 132}, h100)->model,
            ArchCompatibility::Model::same);
  EXPECT_EQ(compatibility({Api::cuda, h100.model + " SXM5", "sm_90", 132}, h100)->model,
            ArchCompatibility::Model::same);
  EXPECT_EQ(compatibility({Api::cuda, "H100", "sm_90"}, h100)->model,
            ArchCompatibility::Model::same);
  EXPECT_EQ(compatibility({Api::cuda, "H200", "sm_90"}, h100)->model,
            ArchCompatibility::Model::other);
}

}  // namespace
}  // namespace warpfold::rig
