#include "deploy/lookup.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "base/error.hpp"
#include "kernels/generated/generated.hpp"
#include "kernels/recipe.hpp"

namespace warpfold {
namespace {

using Names = std::set<std::string>;

const std::string kWarp = "reduce=warp,keep=reload";
const std::string kBlock = "reduce=block,keep=reload";

ProblemRequest matrix(const Extents& shape, const Names& dynamic = {}) {
  return {.layouts = {{"x", contiguous(DType::f32, shape)}}, .dynamic = dynamic};
}

ProblemRequest invariant(const Extents& shape) {
  ProblemRequest request = matrix(shape);
  request.batch_invariant = true;
  return request;
}

Machine live(const std::string& name, const std::string& target = "nvptx:sm_90", int units = 132) {
  Machine machine{find_target(target), DeviceInfo{}, name};
  machine.target.units = units;
  return machine;
}

class Lookup : public ::testing::Test {
 protected:
  ~Lookup() override { std::filesystem::remove(log); }

  KernelSpace space_of(const ProblemRequest& request, const Machine& on) const {
    return {make_generated(op), warpfold::bind(op.signature, request), on.target};
  }

  struct Logged {
    TaskId task = 0;
    std::string config;
  };

  // Each is logged with a time of its own: 1, 2, 3 and so on.
  Logged add(const ProblemRequest& request, const std::string& config, const Machine& on,
             int generator_step = 0) {
    const KernelSpace tuned = space_of(request, on);
    Task task = make_task(tuned, {}, on, Cache::cold);
    task.key.generator += generator_step;
    Log file = Log::open_for_writing(log);
    const Logged logged{file.add_task(task),
                        config.starts_with("gone") ? config : tuned.format(tuned.complete(config))};
    file.set_recipe(logged.task, make_recipe(tuned));
    file.add_trial(file.add_run(logged.task, {}),
                   {logged.config, "code", {.time_us = ++last_time}});
    return logged;
  }

  // The match, the shape that the answer was tuned for, and its time.
  std::string ask(const ProblemRequest& request, const Machine& on, Cache cache = Cache::cold) {
    const KernelSpace space = space_of(request, on);
    const Answer answer = lookup(log, space, {}, on, cache);
    EXPECT_EQ(space.refusal(answer.config), std::nullopt);
    answered = space.format(answer.config);
    const std::string label = answer.source ? " " + answer.source->label : "";
    return std::string(name(answer.match)) + label.substr(0, label.find(" f")) +
           (answer.time_us ? fmt::format(" {}us", *answer.time_us) : "");
  }

  std::string ask_for(const std::string& target, const std::string& model) {
    return ask(matrix({64, 64}), find_machine(log, *make_generated(op), target, model));
  }

  const std::filesystem::path log = ::testing::TempDir() + "lookup-" + std::to_string(getpid());
  const Operator op = load_operator("softmax");
  const Machine h100 = live("NVIDIA H100 80GB HBM3");
  double last_time = 0;
  std::string answered;  // The last config.
};

TEST_F(Lookup, GoesDimensionByDimension) {
  EXPECT_EQ(ask(matrix({64, 64}), h100), "default");
  EXPECT_FALSE(exists(log));
  add(matrix({4096, 128}), kWarp, h100);
  add(matrix({128, 4096}), kBlock, h100);
  EXPECT_EQ(ask(matrix({128, 4096}), h100), "exact 128x4096 2us");
  EXPECT_EQ(ask(matrix({100, 5000}), h100), "nearest 128x4096");
  EXPECT_EQ(ask(matrix({5000, 100}), h100), "nearest 4096x128");
  EXPECT_EQ(ask(matrix({128, 4096}), h100, Cache::warm), "nearest 128x4096");
  ProblemRequest columns = matrix({4096, 128});
  columns.axes = Extents{0};
  EXPECT_EQ(ask(columns, h100), "default");
}

TEST_F(Lookup, OtherStridesAlignmentsAndTypesAreNotExact) {
  add(matrix({64, 1024}), "reduce=warp,vector=4,keep=reload", h100);
  ProblemRequest request = matrix({64, 1024});
  request.layouts["x"].alignment = 4;
  EXPECT_EQ(ask(request, h100), "nearest 64x1024");
  request.layouts["x"] = {DType::f32, {64, 1024}, {1025, 1}};
  EXPECT_EQ(ask(request, h100), "nearest 64x1024");
  request.layouts["x"] = contiguous(request.dtype = DType::f64, {64, 1024});
  EXPECT_EQ(ask(request, h100), "default") << "no load takes four f64";
  request.layouts["x"] = contiguous(request.dtype = DType::f16, {64, 1024});
  EXPECT_EQ(ask(request, h100), "default") << "times in one type say nothing of another";
}

TEST_F(Lookup, AWinnerAnswersOnlyForSimilarSizes) {
  add(matrix({16, 1024}), kWarp, h100);
  for (const Extents& similar : {Extents{8, 512}, {32, 2048}, {32, 512}})
    EXPECT_EQ(ask(matrix(similar), h100), "nearest 16x1024");
  for (const Extents& far : {Extents{256, 16}, {7, 1024}, {33, 1024}, {16, 511}, {16, 2049}})
    EXPECT_EQ(ask(matrix(far), h100), "default");
  add(matrix({32768, 1024}), kWarp, h100);
  EXPECT_EQ(ask(matrix({1 << 20, 1024}), h100), "nearest 32768x1024") << "it fills the GPU";
  EXPECT_EQ(ask(matrix({4096, 1024}), h100), "default");
}

TEST_F(Lookup, PassesOverSchedulesThatCannotRun) {
  add(matrix({64, 8192}), "reduce=warp,keep=registers", h100);
  EXPECT_EQ(ask(matrix({64, 16384}), h100), "default");
  add(matrix({128, 8192}), kWarp, h100);
  EXPECT_EQ(ask(matrix({64, 16384}), h100), "nearest 128x8192");
}

TEST_F(Lookup, AnotherGeneratorsWinnerHasNoTimeAndComesLast) {
  add(matrix({64, 1024}), "gone=3", h100, -1);
  EXPECT_EQ(ask(matrix({64, 1024}), h100), "default");
  add(matrix({64, 1024}), kWarp, h100, 1);
  EXPECT_EQ(ask(matrix({64, 1024}), h100), "nearest 64x1024");
  add(matrix({32, 512}), kWarp, h100);
  EXPECT_EQ(ask(matrix({64, 1024}), h100), "nearest 32x512");
}

TEST_F(Lookup, ASampleShapeGetsItsRangesKernelsByRank) {
  const Logged small = add(matrix({64, 64}, {"m", "n"}), "reduce=warp,keep=registers", h100);
  const Logged middle = add(matrix({64, 8192}, {"m", "n"}), kWarp, h100);
  const Logged large = add(matrix({64, 1 << 24}, {"m", "n"}), kBlock, h100);
  Log::open_for_writing(log).add_kernel_set({"range",
                                             {{small.task, small.task, small.config, 10, 0},
                                              {middle.task, small.task, small.config, 20, 0},
                                              {middle.task, large.task, large.config, 30, 1},
                                              {large.task, large.task, large.config, 40, 0}}});
  EXPECT_EQ(ask(matrix({64, 8192}, {"m", "n"}), h100), "exact 64x8192 20us");
  EXPECT_EQ(answered, small.config);
  EXPECT_EQ(ask(matrix({192, 8192}), h100), "nearest 64x8192");
  EXPECT_EQ(ask(matrix({193, 8192}), h100), "default");
  EXPECT_EQ(ask(matrix({64, 16384}), h100), "nearest 64x8192");
  EXPECT_EQ(answered, large.config) << "the first cannot hold so long a row";

  Log file = Log::open_for_writing(log);
  file.add_trial(file.add_run(middle.task, {}),
                 {.config = large.config, .outcome = {.time_us = 15}, .is_default = true});
  EXPECT_EQ(ask(matrix({64, 8000}), h100), "nearest 64x8192");
  EXPECT_EQ(answered, middle.config) << "the set's kernels lose to the default there";
  add(matrix({64, 8192}), kWarp, h100);
  EXPECT_EQ(ask(matrix({64, 8192}), h100), "exact 64x8192 4us");
}

TEST_F(Lookup, ABatchInvariantAnswerIsTheSameForEveryBatch) {
  const auto configs = [&](const Machine& on, std::int64_t length, std::int64_t axis = 1) {
    Names seen;
    for (const std::int64_t m : {1, 2, 8, 300, 4096, 100000}) {
      ProblemRequest request = invariant(axis == 1 ? Extents{m, length} : Extents{length, m});
      request.axes = Extents{axis};
      ask(request, on);
      seen.insert(answered);
    }
    return seen;
  };
  add(matrix({8, 8192}), kWarp, h100);
  EXPECT_EQ(ask(invariant({8, 8192}), h100), "default");
  for (const Machine& on : {h100, live("CPU", "cpu:avx2", 8)}) {
    EXPECT_THAT(configs(on, 100000), testing::SizeIs(1));
    EXPECT_THAT(configs(on, 5000, 0), testing::SizeIs(1));
  }

  // Points of a cover that was never finished.
  const Logged few = add(invariant({8, 8192}), kBlock, h100);
  const Logged many = add(invariant({4096, 8192}), kWarp, h100);
  EXPECT_EQ(configs(h100, 8192), Names{few.config});
  EXPECT_EQ(ask(invariant({4096, 8192}), h100), "nearest 8x8192");

  Log::open_for_writing(log).add_kernel_set(
      {"range", {{few.task, many.task, many.config, 10}, {many.task, many.task, many.config, 20}}});
  EXPECT_EQ(configs(h100, 8000), Names{many.config});
  EXPECT_EQ(ask(invariant({4096, 8192}), h100), "exact 4096x8192 20us");
}

TEST_F(Lookup, TellsDevicesApart) {
  add(matrix({64, 64}), kWarp, h100);
  EXPECT_EQ(ask(matrix({64, 64}), live(h100.name, "nvptx:sm_90", 16)), "default");
  EXPECT_EQ(ask(matrix({64, 64}), live("NVIDIA H200")), "default");
  EXPECT_EQ(ask_for("", "h100"), "exact 64x64 1us");
  EXPECT_EQ(ask_for("", "H200"), "default");
  EXPECT_EQ(ask_for("", "NVIDIA H100 PCIe"), "nearest 64x64");
  EXPECT_EQ(ask_for("nvptx:sm_80", ""), "default");
  EXPECT_EQ(ask_for("cuda:sm_90", ""), "default");

  add(matrix({64, 64}), kWarp, live("NVIDIA H200"));
  add(matrix({64, 64}), kWarp, live("NVIDIA H100 PCIe", "nvptx:sm_90", 114));
  EXPECT_EQ(ask_for("", "H200"), "exact 64x64 2us");
  EXPECT_EQ(ask_for("", "H100 PCIe"), "exact 64x64 3us");
  EXPECT_EQ(ask_for("nvptx:sm_90", "H100"), "exact 64x64 1us");
  EXPECT_EQ(ask_for("nvptx:sm_90", ""), "exact 64x64 1us");
}

TEST_F(Lookup, ARenamedDeviceFindsItsResultsWithoutTheirTimes) {
  for (const auto& [before, after, target] :
       {std::tuple("AMD Instinct MI300X", "AMD Instinct MI300X OAM", "rocm:gfx942"),
        {"AMD Radeon Graphics", "AMD Radeon RX 7900 XTX", "rocm:gfx1100"},
        {"NVIDIA GeForce RTX 3080", "GeForce RTX 3080", "nvptx:sm_86"},
        {"A100-SXM4-40GB", "NVIDIA A100 40GB HBM2", "nvptx:sm_80"},
        {"Intel(R) Xeon(R) Gold 6338 CPU @ 2.00GHz", "Intel Xeon Gold 6338", "cpu:avx2"}}) {
    SCOPED_TRACE(before);
    const std::string config = std::string_view(target).starts_with("cpu") ? "keep=reload" : kWarp;
    add(matrix({64, 64}), config, live(before, target));
    EXPECT_EQ(ask(matrix({64, 64}), live(after, target)), "nearest 64x64");
    EXPECT_EQ(ask(matrix({64, 64}), live(after, target, 64)), "default");
    EXPECT_EQ(ask(matrix({64, 64}), live("Another 9", target)),
              std::string_view(before).ends_with("Graphics") ? "nearest 64x64" : "default");
    add(matrix({8, 8192}), config, live(after, target));
    EXPECT_EQ(ask(matrix({64, 64}), live(after, target)), "nearest 64x64");
    add(matrix({64, 64}), config, live(after, target));
    EXPECT_EQ(ask(matrix({64, 64}), live(after, target)),
              fmt::format("exact 64x64 {}us", last_time));
  }
  EXPECT_EQ(ask_for("nvptx:sm_86", "NVIDIA GeForce RTX 3080 LHR"), "nearest 64x64");
  EXPECT_EQ(ask_for("nvptx:sm_86", "NVIDIA GeForce RTX 3090"), "default");
}

TEST_F(Lookup, OneNameOnTwoArchitecturesIsTwoDevices) {
  const Machine older = live("AMD Radeon Graphics", "rocm:gfx1100", 32);
  const Machine newer = live("AMD Radeon Graphics", "rocm:gfx1201", 32);
  add(matrix({64, 64}), kWarp, older);
  EXPECT_EQ(ask(matrix({64, 64}), newer), "default");
  add(matrix({64, 64}), kWarp, newer);
  EXPECT_EQ(ask(matrix({64, 64}), older), "exact 64x64 1us");
  EXPECT_EQ(ask(matrix({64, 64}), newer), "exact 64x64 2us");
  EXPECT_EQ(ask_for("rocm:gfx1201", newer.name), "exact 64x64 2us");
}

TEST_F(Lookup, AVariantsTimeIsNotThatOfTheModel) {
  add(matrix({64, 64}), kWarp, live("NVIDIA H100 PCIe", "nvptx:sm_90", 114));
  EXPECT_EQ(ask_for("", "H100"), "nearest 64x64");
  add(matrix({64, 64}), kWarp, live("NVIDIA H100 NVL"));
  EXPECT_EQ(ask_for("", "H100"), "nearest 64x64");
  EXPECT_EQ(ask_for("", "h100 pcie"), "exact 64x64 1us");
  add(matrix({64, 64}), kWarp, h100);
  EXPECT_EQ(ask_for("", "H100"), "exact 64x64 3us");
  add(matrix({64, 64}), kWarp, live("NVIDIA GeForce RTX 4070 Ti", "nvptx:sm_89", 60));
  EXPECT_EQ(ask_for("", "RTX 4070"), "nearest 64x64");
  add(matrix({64, 64}), "keep=reload", live("AMD EPYC 7000 48-Core Processor", "cpu:avx2", 8));
  EXPECT_EQ(ask_for("", "EPYC 7000"), "exact 64x64 5us");
}

TEST_F(Lookup, ASliceAnswersOnlyToItsOwnName) {
  add(matrix({64, 64}), kWarp, live(h100.name + " MIG 1g.10gb", "nvptx:sm_90", 16));
  add(matrix({64, 64}), kWarp, live("AMD Instinct MI300X", "rocm:gfx942", 38));
  EXPECT_EQ(ask_for("", "H100"), "default");
  EXPECT_EQ(ask_for("", "MI300X"), "default");
  EXPECT_EQ(ask_for("", h100.name + " MIG 1g.10gb"), "exact 64x64 1us");
  EXPECT_EQ(ask_for("", h100.name + " MIG 2g.20gb"), "default");
}

TEST_F(Lookup, TheLogDescribesAModelThatIsNotHere) {
  add(matrix({64, 64}), kWarp, live(h100.name, "cuda:sm_90"));
  add(matrix({64, 64}), kWarp, live("NVIDIA GeForce RTX 4070 Ti", "nvptx:sm_89", 60));
  add(matrix({64, 64}), kWarp, live("NVIDIA GeForce RTX 4070", "nvptx:sm_89", 46));
  EXPECT_EQ(ask_for("", "H100"), "exact 64x64 1us");
  EXPECT_EQ(ask_for("nvptx:sm_90", "H100"), "default");
  EXPECT_EQ(ask_for("", "rtx 4070 ti"), "exact 64x64 2us");
  for (const std::string target : {"", "nvptx", "nvptx:sm_89"}) {
    EXPECT_EQ(ask_for(target, "RTX 4070"), "exact 64x64 3us");
    EXPECT_EQ(find_machine(log, *load_provider("sum"), target, "RTX 4070").target.arch, "sm_89");
  }
  EXPECT_EQ(find_machine(log, *make_generated(op), "", "RTX 4070").target.units, 46);
  EXPECT_THROW(find_machine(log, *make_generated(op), "", "RTX 407"), InputError);
}

// Logs hold this text, so it must mean the same in every release.
TEST(Recipe, ReadsWhatEarlierReleasesWrote) {
  const Operator op = load_operator("sum");
  const Recipe recipe{
      .problem =
          R"({"dtype":"bf16","dims":[{"index":0,"size":3,"dynamic":true},{"index":1,"size":5}],
        "tensors":[{"dtype":"bf16","shape":[3,5],"strides":[8,1],"dim_strides":[8,1],"alignment":16},
                   {"dtype":"f32","shape":[3],"strides":[1],"dim_strides":[1,0]}],"later":1})",
      .target = R"({"backend":"rocm","arch":"gfx942","warp":64})"};
  const Problem problem = read_problem(recipe, op.signature);
  EXPECT_EQ(problem.key(), "bf16 i0=3? i1=5 bf16[8,1]@16 f32[1,0]@64");
  EXPECT_TRUE(problem.tensors[1].output);
  EXPECT_EQ(read_target(recipe).spelling(), "rocm:gfx942");
  EXPECT_EQ(read_target(recipe).warp, 64);

  EXPECT_THROW(read_problem(recipe, load_operator("layer_norm").signature), InputError);
  EXPECT_THROW(read_problem({.problem = R"({"dims":3})"}, op.signature), InputError);
  EXPECT_THROW(read_target({.target = R"({"backend":"tpu"})"}), InputError);
  EXPECT_THROW(read_target({.target = "{"}), InputError);
}

}  // namespace
}  // namespace warpfold
