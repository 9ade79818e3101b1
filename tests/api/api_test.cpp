// The shared library, from a program that is not the command. tests/cli covers what both do alike.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <warpfold/warpfold.hpp>

namespace warpfold::tuning {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Api : public testing::Test {
 protected:
  Api() { fs::create_directory(folder); }
  ~Api() override { fs::remove_all(folder); }

  const fs::path folder = fs::temp_directory_path() / ("warpfold-api-" + std::to_string(getpid()));
  tuning::Setup setup{
      .target = "cpu", .cache = Cache::warm, .db = folder / "log.db", .command = WARPFOLD_COMMAND};
  const Problem small{.op = "softmax", .shape = {16, 100}};
};

TEST_F(Api, TunesWithProgressAndLooksUpTheWinner) {
  std::vector<Trial> trials;
  const Tuned tuned =
      tune(small, {.trials = 3, .on_trial = [&](const auto& now) { trials.push_back(now.trial); }},
           setup);
  ASSERT_EQ(trials.size(), 3);
  EXPECT_EQ(trials.front().config, space(small, {}, setup).default_config);
  EXPECT_EQ(tuned.measured, 3);
  EXPECT_EQ(tuned.bytes, 2 * 16 * 100 * 4);

  const Found found = lookup(small, {.exact = true, .varying = true}, setup);
  EXPECT_EQ(found.config, tuned.config);
  EXPECT_EQ(found.time_us, tuned.time_us);
  EXPECT_EQ(emit(small, {.config = to_string(found.config)}, setup).config, found.config);
  EXPECT_EQ(emit(small, {.config = to_string(found.varying)}, setup).config, found.config);
  std::string unwrapped = tuned.comparison;
  std::erase_if(unwrapped, [](char c) { return c == ' ' || c == '\n'; });
  EXPECT_THAT(unwrapped, HasSubstr("ofcopy" + to_string(found.varying) + "gain"));
  EXPECT_THAT(report({}, setup), HasSubstr(tuned.comparison.substr(tuned.comparison.find("gain"))));
}

TEST_F(Api, TheStopFlagEndsEveryProblemAndLosesNoTrial) {
  std::atomic<bool> stop = false;
  setup.stop = &stop;
  const auto results =
      tune_all({small, {.op = "sum", .shape = {{1, 64}, 8}}},
               {.trials = 50, .on_trial = [&](const auto&) { stop = true; }}, setup);
  ASSERT_EQ(results.size(), 2);
  EXPECT_TRUE(results[0].interrupted && results[1].interrupted);
  EXPECT_EQ(results[1].subject.problem, "1..64x8 f32 axis 1");
  EXPECT_THROW(check(small, {.sample = 1}, setup), NoResult);
  stop = false;
  EXPECT_EQ(tune(small, {.trials = 1}, setup).reused, results[0].measured);
}

TEST_F(Api, WhatACallbackThrowsReachesTheCaller) {
  struct Own {};
  const auto on_trial = [](const TuneProgress& now) {
    if (now.done == 2) throw Own();
  };
  EXPECT_THROW(tune(small, {.trials = 5, .on_trial = on_trial}, setup), Own);
  EXPECT_EQ(tune(small, {.trials = 2}, setup).reused, 2);
}

TEST_F(Api, BadInputIsAnInputErrorAndMakesNoLog) {
  const auto says = [](const char* cause) { return ThrowsMessage<InputError>(HasSubstr(cause)); };
  EXPECT_THAT([&] { tune({}, {}, setup); }, says("unknown operator ''"));
  EXPECT_THAT([&] { tune(small, {.trials = 0}, setup); }, says("--trials must be more than 0"));
  EXPECT_THAT([&] { tune(small, {.kernels = -1}, setup); }, says("--kernels"));
  EXPECT_THAT([&] { space({.op = "sum", .shape = {{1, 8}}}); }, says("only tune takes ranges"));
  EXPECT_THAT([&] { run(small, {}, setup); }, says("--out is required"));
  EXPECT_THAT([&] { report({}, setup); }, says("log.db"));
  EXPECT_THAT([&] { replay(folder / "absent.csv"); }, says("absent.csv"));
  EXPECT_THAT([&] { export_bundle({.output = setup.db}, setup); }, says("the log itself"));
  EXPECT_THROW(lookup(small, {.exact = true}, setup), NoResult);
  setup.command = folder / "absent";
  EXPECT_THAT([&] { tune(small, {}, setup); }, says("Setup::command"));
  EXPECT_TRUE(fs::is_empty(folder));
}

TEST_F(Api, EachElementTypeKeepsItsName) {
  const std::pair<DType, std::string> types[] = {{DType::f16, "f16"}, {DType::bf16, "bf16"},
                                                 {DType::f32, "f32"}, {DType::f64, "f64"},
                                                 {DType::i32, "i32"}, {DType::i64, "i64"}};
  for (const auto& [type, name] : types) {
    EXPECT_EQ(space({.op = "sum", .shape = {8}, .dtype = type}, {}, setup).subject.problem,
              "8 " + name);
  }
}

TEST_F(Api, ChecksOnTheEmulator) {
  setup.target = "nvptx:sm_90";
  const Checked checked = check(small, {.sample = 2, .emulate = true}, setup);
  EXPECT_EQ(checked.checked, 2);
  EXPECT_TRUE(checked.failures.empty());
}

TEST_F(Api, EveryBuiltInWorkloadHasSoundProblems) {
  setup.target = "nvptx:sm_90";
  ASSERT_FALSE(workloads().empty());
  for (const std::string& name : workloads()) {
    for (Problem problem : read_workload(name, setup)) {
      for (Size& size : problem.shape) size = size.most;
      for (auto& [index, size] : problem.dims) size = size.most;
      EXPECT_GT(space(problem, {}, setup).size, 0) << problem.origin;
    }
  }
}

TEST_F(Api, NoOutputReplacesAnInput) {
  const fs::path workload = folder / "w.toml";
  std::ofstream(workload) << R"(workloads = [{ op = "sum", shape = "8x16" }])";
  const Problem problem = read_workload(workload, setup).at(0);
  EXPECT_THAT([&] { emit(problem, {.output = workload}, setup); },
              ThrowsMessage<InputError>(HasSubstr("is the workload")));
  const Emitted emitted = emit(problem, {.output = folder / "sum.s"}, setup);
  EXPECT_EQ(fs::file_size(folder / "sum.s"), emitted.code.size());
}

TEST_F(Api, AWorkloadsEntryIsAProblem) {
  std::ofstream(folder / "w.toml") << R"([[workloads]]
op = "rms_norm"
shape = ["1..64", 768]
set.eps = 1e-6
count = 24
batch_invariant = true)";
  const std::vector<Problem> problems = read_workload(folder / "w.toml", setup);
  ASSERT_EQ(problems.size(), 1);
  EXPECT_EQ(problems[0].shape[0].most, 64);
  EXPECT_EQ(problems[0].scalars.at("eps"), 1e-6);
  EXPECT_EQ(problems[0].count, 24);
  EXPECT_TRUE(problems[0].batch_invariant);
}

}  // namespace
}  // namespace warpfold::tuning
