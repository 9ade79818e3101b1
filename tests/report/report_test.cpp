#include "report/report.hpp"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

namespace warpfold {
namespace {

using nlohmann::json;

TaskSummary tuned() {
  return {.task = {.key = {"00aa", "p", "cold", "nvptx", "Test GPU", 132, 1},
                   .op = "softmax",
                   .label = "4096x1024 f32 axis 1",
                   .arch = "sm_90",
                   .sizes = {4096, 1024},
                   .bytes = 32'000'000},
          .best = Trial{.config = "reduce=warp,vector=4,tile=2x2", .outcome = {.time_us = 16}},
          .default_trial = Trial{.config = "reduce=block", .outcome = {.time_us = 40}},
          .copy_gbps = 2500,
          .counts = {10, 0, 2, 0, 0, 1}};
}

json as_json(const TaskSummary& summary) {
  return json::parse(render_report({summary}, ReportFormat::json)).at("tasks").at(0);
}

TEST(Report, TextComparesTheDefaultWithTheBest) {
  EXPECT_EQ(render_report({tuned()}, ReportFormat::text),
            "softmax 4096x1024 f32 axis 1 on Test GPU (nvptx:sm_90, 132 units, cold cache, "
            "generator 1)\n"
            "default      40.00 us    800.0 GB/s   32% of copy  reduce=block\n"
            "best         16.00 us   2000.0 GB/s   80% of copy  reduce=warp,vector=4,tile=2x2\n"
            "gain     2.50x\n"
            "copy     2500.0 GB/s, measured\n"
            "trials   13, failed: 2 compile, 1 timeout\n");
}

TEST(Report, NoShareIsGivenWithoutAMeasuredCopy) {
  TaskSummary summary = tuned();
  summary.copy_gbps.reset();
  EXPECT_THAT(render_comparison(summary), testing::Not(testing::HasSubstr("copy")));
  EXPECT_TRUE(as_json(summary)["best"].at("share_of_copy").is_null());
}

TEST(Report, AFailedDefaultShowsItsCauseAndNoGain) {
  TaskSummary summary = tuned();
  summary.default_trial->outcome = {Status::compile, "bad \xff\nsecond line"};
  summary.best.reset();
  EXPECT_EQ(render_comparison(summary),
            "default  reduce=block failed (compile): bad \xff\n"
            "best     none: no schedule was correct and timed\n"
            "copy     2500.0 GB/s, measured\n");
  const json task = as_json(summary);
  EXPECT_EQ(task["default"]["status"], "compile");
  EXPECT_TRUE(task.at("best").is_null());
  EXPECT_TRUE(task.at("gain").is_null());
}

TEST(Report, JsonHasKnobsAsValuesAndFailuresByStatus) {
  const json task = as_json(tuned());
  EXPECT_EQ(task["best"]["config"], (json{{"reduce", "warp"}, {"vector", 4}, {"tile", "2x2"}}));
  EXPECT_EQ(task["best"]["gbps"], 2000);
  EXPECT_EQ(task["best"]["share_of_copy"], 0.8);
  EXPECT_EQ(task["gain"], 2.5);
  EXPECT_EQ(task["trials"], 13);
  EXPECT_EQ(task["failures"], (json{{"compile", 2}, {"timeout", 1}}));
}

TEST(Report, AnEmptyLogIsNoError) {
  EXPECT_EQ(render_report({}, ReportFormat::text), "The log has no tuned problems.\n");
  EXPECT_EQ(json::parse(render_report({}, ReportFormat::json)).at("tasks"), json::array());
}

}  // namespace
}  // namespace warpfold
