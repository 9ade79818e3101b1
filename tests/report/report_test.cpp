#include "report/report.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "base/numbers.hpp"
#include "kernels/generated/generated.hpp"
#include "kernels/recipe.hpp"
#include "kernels/task.hpp"
#include "log/fixture.hpp"
#include "log/survey.hpp"
#include "problem/distance.hpp"
#include "problem/text.hpp"
#include "report/recipes.hpp"
#include "schedule/spaces.hpp"

namespace warpfold::reports {
namespace {

using nlohmann::json;
using testing::HasSubstr;
using testing::Not;

Problem problem_of(const Operator& op, const Extents& shape) {
  return bind(op.signature,
              {.layouts = {{op.signature.tensors[0].name, contiguous(DType::f32, shape)}}});
}

Recipe recipe_of(const Operator& op, const Extents& shape = {64, 256},
                 const Target& target = find_target("nvptx:sm_90")) {
  return make_recipe({make_generated(op), problem_of(op, shape), target});
}

class Report : public LogTest {
 protected:
  void SetUp() override {
    LogTest::SetUp();
    log = Log::open_for_writing(path);
  }

  RunId start(const Task& task = softmax_task(), std::optional<double> copy_gbps = 2500) {
    return log->add_run(log->add_task(task), {.copy_gbps = copy_gbps});
  }

  // A problem whose default takes 8 us.
  TaskId add(const std::string& name, const Extents& shape, const std::string& winner,
             double time_us = 4, int generator = kGeneratorVersion, const Extents& axes = {-1}) {
    const Operator op = load_operator(name);
    const Problem problem =
        bind(op.signature, {.layouts = {{"x", contiguous(DType::f32, shape)}}, .axes = axes});
    const Task task{
        {op.meaning(), problem.key(), "cold", "nvptx", "Test GPU", "sm_90", 132, generator},
        name,
        problem.label,
        index_sizes(op.signature, problem),
        problem.bytes(),
        make_traits(problem)};
    const RunId run = start(task);
    log->add_trial(run, timed("reduce=thread", 8, true));
    log->add_trial(run, timed(winner, time_us));
    const TaskId id = log->add_task(task);
    log->set_recipe(id, make_recipe({make_generated(op), problem, find_target("nvptx:sm_90")}));
    return id;
  }

  std::string text() const { return render_report(path, ReportFormat::text); }
  json data() const { return json::parse(render_report(path, ReportFormat::json)); }

  std::optional<Log> log;
};

TEST_F(Report, ShowsASharedTaskAndItsRangeUnderEachName) {
  const TaskId shared = add("sum", {8, 64}, "reduce=warp");
  add("max", {8, 64}, "reduce=block");
  log->add_use({shared, "sum", "8x64", "one file"});
  log->add_use({shared, "total", "8x64 without bias", "another"});
  log->add_kernel_set({"range", {{shared, shared, "reduce=warp", 4}}});
  const auto names = [&](const char* list) {
    std::vector<std::string> found;
    const json all = data();
    for (const json& each : all[list]) found.push_back(each["op"]);
    return found;
  };
  EXPECT_THAT(names("tasks"), testing::ElementsAre("sum", "total", "max"));
  EXPECT_THAT(names("operators"), testing::ElementsAre("max", "sum", "total"));
  EXPECT_THAT(names("ranges"), testing::ElementsAre("sum", "total"));
  EXPECT_EQ(data()["tasks"][1]["label"], "8x64 without bias");
  EXPECT_EQ(data()["tasks"][2]["best"]["config"]["reduce"], "block");
  EXPECT_THAT(render_report(path, ReportFormat::html), HasSubstr(R"("devices":1,"trials":4,)"));
}

TEST_F(Report, MarksNoisyTimesInEveryFormat) {
  add("sum", {8, 64}, "reduce=warp");
  EXPECT_THAT(text(), Not(HasSubstr("noisy")));
  EXPECT_EQ(data()["tasks"][0]["noisy"], false);
  log->mark_noisy(1);
  EXPECT_THAT(text(), testing::AllOf(HasSubstr("\nnoisy  "), HasSubstr("1 noisy")));
  EXPECT_EQ(data()["tasks"][0]["noisy"], true);
  EXPECT_EQ(data()["operators"][0]["noisy"], 1);
  EXPECT_THAT(render_report(path, ReportFormat::csv), testing::EndsWith(",true\n"));
  EXPECT_THAT(render_report(path, ReportFormat::html), HasSubstr(R"("noisy":true)"));
}

TEST_F(Report, ComparesTheDefaultWithTheBest) {
  const RunId run = start();
  log->add_trial(run, timed("reduce=block", 40, true));
  log->add_trial(run, timed("reduce=warp", 16.5));
  log->add_trial(run, {"vector=1", "", {Status::compile, "needs 300 registers on sm_90\nmore"}});
  log->add_trial(run, {"vector=2", "", {Status::compile, "needs -2.5e+03 registers on sm_90"}});
  log->add_trial(run, {"vector=8", "", {Status::timeout, "hung for 20 s"}});
  log->add_trial(run, timed("reduce=warp,vector=4,tile=2x2", 16));
  EXPECT_EQ(
      text(),
      R"(softmax 4096x1024 f32 axis 1 on Test GPU (nvptx:sm_90, 132 units, cold cache, generator 1, outdated)
default      40.00 us    800.0 GB/s   32% of copy  reduce=block
best         16.00 us   2000.0 GB/s   80% of copy  reduce=warp,vector=4,tile=2x2
gain     2.50x
copy     2500.0 GB/s, measured
in words One warp shares each row; loads are 4 elements wide along the row; tile=2x2.
trials   6, failed: 2 compile, 1 timeout
search   trial 6 was the fastest, and trial 2 the first within 5% of it

Failures by cause
  trials  problems  status   cause
       2         1  compile  needs # registers on sm_90
       1         1  timeout  hung for 20 s

Gain by operator on Test GPU (nvptx:sm_90, 132 units, cold cache)
  operator  problems  mean gain   most  of copy  main knob
  softmax          1      2.50x  2.50x      80%  -          1 outdated
)");
  const json task = data()["tasks"][0];
  EXPECT_EQ(task["best"]["config"], (json{{"reduce", "warp"}, {"vector", 4}, {"tile", "2x2"}}));
  EXPECT_EQ(task["best"]["gbps"], 2000);
  EXPECT_EQ(task["best"]["share_of_copy"], 0.8);
  EXPECT_EQ(task["gain"], 2.5);
  EXPECT_EQ(task["trials"], 6);
  EXPECT_EQ(task["outdated"], true);
  EXPECT_EQ(task["failures"], (json{{"compile", 2}, {"timeout", 1}}));
  EXPECT_EQ(task["progress"], json::parse("[[1, 40], [2, 16.5], [6, 16]]"));
}

TEST_F(Report, TellsAShortSearchFromOneThatFoundNoGain) {
  const RunId run = start();
  log->add_trial(run, timed("reduce=block", 40, true));
  EXPECT_THAT(text(), testing::AllOf(HasSubstr("gain     1.00x: barely searched, with 1 trial\n"),
                                     HasSubstr("1 barely searched")));
  for (int rows = 1; rows < 20; ++rows)
    log->add_trial(run, timed(fmt::format("rows={}", rows), 41));
  EXPECT_THAT(text(), HasSubstr("gain     1.00x: no gain, with 20 trials\n"));
  EXPECT_EQ(data()["tasks"][0]["why_no_gain"], "no gain");
  log->add_trial(run, timed("reduce=warp", 20));
  EXPECT_TRUE(data()["tasks"][0].at("why_no_gain").is_null());
}

TEST_F(Report, ASmallSpaceThatWasTriedInFullIsNotBarelySearched) {
  const RunId run = start();
  log->set_recipe(1, {}, {.configs = 2});
  log->add_trial(run, timed("rows=1", 40, true));
  EXPECT_EQ(data()["tasks"][0]["why_no_gain"], "barely searched");
  log->add_trial(run, timed("rows=2", 41));
  EXPECT_EQ(data()["tasks"][0]["why_no_gain"], "no gain");
}

TEST_F(Report, TextLeavesOutAConstantKnobUnlessItHasAnotherValue) {
  const RunId run = start();
  log->set_recipe(1, {}, {.constants = "rows=1,waves=0"});
  log->add_trial(run, timed("vector=1,rows=1,waves=0", 40, true));
  log->add_trial(run, timed("vector=4,rows=16,waves=0", 20));
  log->add_kernel_set({"range", {{1, 1, "vector=4,rows=16,waves=0", 20}}});
  EXPECT_THAT(text(),
              testing::AllOf(HasSubstr("copy  vector=1\n"), HasSubstr("copy  vector=4,rows=16\n"),
                             HasSubstr("\n      vector=4,rows=16\n")));
  EXPECT_EQ(data()["tasks"][0]["best"]["config"].size(), 3);
}

TEST_F(Report, ExplainsAShareAboveTheCopy) {
  const RunId run = start();
  log->add_trial(run, timed("reduce=block", 40, true));
  EXPECT_THAT(text(), Not(HasSubstr("can beat the copy")));
  log->add_trial(run, timed("reduce=warp", 10));
  EXPECT_THAT(text(), HasSubstr("can beat the copy"));
}

TEST_F(Report, LeavesOutAMapOfOneColour) {
  add("sum", {8, 64}, "reduce=warp");
  add("sum", {8, 128}, "reduce=warp");
  EXPECT_THAT(text(), Not(HasSubstr("The winning")));
  EXPECT_THAT(render_report(path, ReportFormat::html), Not(HasSubstr(R"("cells":)")));
  add("sum", {8, 4096}, "reduce=block");
  EXPECT_THAT(text(), HasSubstr("The winning reduce"));
  EXPECT_THAT(render_report(path, ReportFormat::html), HasSubstr(R"("cells":)"));
}

TEST_F(Report, WrapsLongConfigsAt120Columns) {
  const std::string config = format_schedule(parse_schedule("reduce=block,group=64,stream=both"));
  add("softmax", {8, 64}, config);
  std::string joined;
  const std::string report = text();
  for (const std::string_view line : split(report, "\n")) joined += line;
  EXPECT_THAT(joined, HasSubstr(config));
  std::istringstream lines(report);
  for (std::string line; std::getline(lines, line);) EXPECT_LE(line.size(), 120) << line;
}

TEST_F(Report, NoShareIsGivenWithoutAMeasuredCopy) {
  log->add_trial(start(softmax_task(), std::nullopt), timed("reduce=warp", 16));
  EXPECT_THAT(render_comparison(log->summary(1)), Not(HasSubstr("copy")));
  EXPECT_TRUE(data()["tasks"][0]["best"].at("share_of_copy").is_null());
}

TEST_F(Report, AFailedDefaultShowsItsCauseAndNoGain) {
  log->add_trial(start(), {.config = "reduce=block",
                           .outcome = {Status::compile, "bad \xff\nsecond line"},
                           .is_default = true});
  EXPECT_EQ(render_comparison(log->summary(1)),
            "default  reduce=block failed (compile): bad \xff\n"
            "best     none: no schedule was correct and timed\n"
            "copy     2500.0 GB/s, measured\n");
  const json task = data()["tasks"][0];
  EXPECT_EQ(task["default"]["status"], "compile");
  EXPECT_TRUE(task.at("best").is_null());
  EXPECT_TRUE(task.at("gain").is_null());
}

TEST_F(Report, AnEmptyLogIsNoError) {
  EXPECT_EQ(text(), "The log has no tuned problems.\n");
  EXPECT_EQ(data().at("tasks"), json::array());
}

TEST_F(Report, TheSurveyAgreesWithTheLogWhereTasksTookTurns) {
  std::vector<RunId> runs;
  for (int units = 1; units <= 3; ++units) {
    Task task = softmax_task();
    task.key.units = units;
    runs.push_back(start(task));
  }
  for (int i = 0; i < 6; ++i) {
    log->add_trial(runs[i % 2 * 2], timed(fmt::format("vector={}", 9 - i), 20 - i, i == 0));
  }
  log->add_final(runs[0], {{"vector=9", 30, 1}, {"vector=7", 25, 2}}, "vector=7");

  std::vector<std::vector<std::string>> seen(3);
  const Survey survey = survey_log(path, [&](TaskId task, std::int64_t, const Trial& trial) {
    seen[task - 1].push_back(trial.config);
  });
  EXPECT_EQ(
      json(seen),
      json::parse(
          R"([["vector=9", "vector=7", "vector=5"], [], ["vector=8", "vector=6", "vector=4"]])"));
  for (std::size_t t = 0; const TaskSummary& expected : log->summaries()) {
    const TaskSummary& found = survey.tasks.at(t++);
    EXPECT_EQ(render_comparison(found), render_comparison(expected));
    EXPECT_EQ(found.counts, expected.counts);
    EXPECT_EQ(found.task.sizes, expected.task.sizes);
    EXPECT_EQ(found.task.traits, expected.task.traits);
  }
}

TEST_F(Report, AKnobMattersAsMuchAsItMovesTheTime) {
  const RunId run = start();
  for (int i = 0; i < 32; ++i) {
    const int strong = i % 2, weak = i / 2 % 2;
    const double noise = 1 + static_cast<double>(mix(i) % 100) / 1e4;
    log->add_trial(run, timed(fmt::format("fixed=1,idle={},weak={},strong={}", i / 4, weak, strong),
                              (1 + 3 * strong) * (1 + weak) * noise));
  }
  // Their effects on log time are as 2 to 1, so on its variance as 4 to 1.
  const json knobs = data()["tasks"][0]["knobs"];
  ASSERT_EQ(knobs.size(), 2);
  EXPECT_EQ(knobs[0]["knob"], "strong");
  EXPECT_NEAR(knobs[0]["share"], 0.8, 0.03);
  EXPECT_NEAR(knobs[0]["cost"], 4, 0.05);
  EXPECT_EQ(knobs[0]["worst"], "1");
  EXPECT_NEAR(knobs[1]["share"], 0.2, 0.03);
}

TEST_F(Report, OperatorsAndMapsCountOnlyAProblemsLatestResult) {
  add("softmax", {8, 64}, "reduce=grid", 0.1, kGeneratorVersion - 1);
  add("softmax", {8, 64}, "reduce=warp", 4);
  add("softmax", {2, 4, 4096}, "reduce=block", 1);
  add("softmax", {512, 64}, "reduce=subwarp", 2);
  add("softmax", {64, 8}, "reduce=cluster", 2, kGeneratorVersion, {0});
  add("copy", {8, 64}, "vector=4");
  EXPECT_THAT(text(), HasSubstr("  m \\ n       64   4096\n"
                                "      8     warp  block\n"
                                "    512  subwarp      .\n"));
  const json all = data();
  ASSERT_EQ(all["maps"].size(), 2);
  EXPECT_EQ(all["maps"][1]["variant"], "f32, strided rows");
  EXPECT_EQ(all["maps"][1]["cells"], json::parse(R"([{"m": 8, "n": 64, "reduce": "cluster",
      "wins": 1, "problems": 1, "task": 4, "lead": 4}])"));
  const json& softmax = all["operators"][1];
  EXPECT_EQ(softmax["problems"], 4);
  EXPECT_EQ(softmax["outdated"], 0);
  EXPECT_NEAR(softmax["gain"], 4, 1e-9);
  EXPECT_EQ(softmax["time_us"], 9);
}

TEST_F(Report, ManySizesShareCellsByPowersOfTwo) {
  for (int n = 17; n <= 32; ++n) add("sum", {3, n}, n < 20 ? "reduce=warp" : "reduce=subwarp");
  const json cells = data()["maps"][0]["cells"];
  ASSERT_EQ(cells.size(), 2);
  EXPECT_EQ(cells[0], json::parse(R"({"m": 3, "n": 16, "reduce": "subwarp", "wins": 12,
      "problems": 15, "task": 3, "lead": 2})"));
}

TEST_F(Report, ARangeListsItsKernelsAndWhichServesEachPoint) {
  const TaskId small = add("sum", {8, 64}, "reduce=warp"),
               large = add("sum", {8, 4096}, "reduce=block,group=128");
  log->add_kernel_set({"8x64..4096 f32",
                       {{small, small, "reduce=warp", 4, 0},
                        {small, large, "reduce=block,group=128", 6, 1},
                        {large, large, "reduce=block,group=128", 2, 0}}});
  EXPECT_THAT(text(), HasSubstr(R"(
   0  One warp shares each row.
      reduce=warp
   1  128 threads of a block share each row.
      reduce=block,group=128
  point              kernel     time   gain
  8x64 f32 axis 1         0  4.00 us  2.00x
  8x4096 f32 axis 1       1  2.00 us  4.00x
)"));
}

TEST_F(Report, AKeptDefaultGainsNothingOverItself) {
  const TaskId point = add("sum", {8, 64}, "reduce=warp");
  log->add_kernel_set({"8x64..65 f32", {{point, point, "reduce=thread", 16, 0}}});
  EXPECT_EQ(data()["ranges"][0]["points"][0]["gain"], 1);
}

std::string words(const std::string& op, std::string_view config, bool on_cpu = false) {
  return outline_of(recipe_of(load_operator(op))).value().explain(config, on_cpu);
}

TEST(Words, SayOnlyWhatHasAnEffect) {
  const std::string warp = format_schedule(parse_schedule("reduce=warp,group=32,rows=4"));
  const std::string start =
      "One warp shares each row; threads join their results by shuffles; a block has 4 rows";
  EXPECT_EQ(words("sum", warp), start + ".");
  EXPECT_EQ(words("softmax", warp), start + "; the row stays in registers between sweeps.");
  EXPECT_EQ(words("variance", "passes=online,keep=registers"), "Two reductions share one sweep.");
  EXPECT_EQ(words("copy", "reduce=thread,vector_axis=kept,vector=4,rows=8", true),
            "One thread takes each element; a task has 32 elements; loads are 4 elements wide.");
  EXPECT_EQ(words("layer_norm_backward", "dweight.reduce=grid,dweight.splits=8,reduce=warp"),
            "One warp shares each row. For dweight, each row is cut into 8 parts, which a further "
            "kernel joins.");
}

// A knob that is added to the family fails here until it has words.
TEST(Words, TellEveryValueOfEveryKnobApart) {
  const KnobValues base =
      parse_values(schedule_knobs(), "vector=4,reduce=cluster,group=64,splits=2");
  for (std::size_t k = 0; k < base.size(); ++k) {
    const Knob& knob = schedule_knobs()[k];
    std::set<std::string> said;
    const int values = knob.words.empty() ? 3 : static_cast<int>(knob.words.size());
    for (int i = 0; i < values; ++i) {
      KnobValues config = base;
      config[k] = knob.words.empty() ? 1 << i : i;
      const std::string sentence = words("softmax", format_values(schedule_knobs(), config));
      EXPECT_THAT(sentence, Not(HasSubstr("=")));
      EXPECT_TRUE(said.insert(sentence).second) << knob.name << ": " << sentence;
    }
  }
}

TEST(Code, SaysWhyADamagedRecipeGivesNone) {
  Recipe recipe = recipe_of(load_operator("sum"));
  EXPECT_THAT(code_of(recipe, {"reduce=warp,group=3"}).failure, HasSubstr("power of two"));
  recipe.target = R"({"vector_bytes": 0})";
  EXPECT_THAT(code_of(recipe, {"reduce=thread"}).failure, HasSubstr("under 1"));
  recipe = recipe_of(load_operator("sum"));
  recipe.problem = "{";
  EXPECT_THAT(code_of(recipe, {"reduce=thread"}).failure, HasSubstr("its recipe is damaged"));
  EXPECT_FALSE(outline_of(recipe));
}

// Lines as a C preprocessor or an assembler sees them.
std::string without_comments(const std::string& code) {
  std::string kept;
  std::istringstream lines(code);
  for (std::string line; std::getline(lines, line);) {
    const bool runs_on =
        line.ends_with('\\') || line.ends_with("?\?/") || line.find('\r') != line.npos;
    if (!line.starts_with("//") || runs_on) kept += line + '\n';
  }
  return kept;
}

TEST(Code, HasNamesOnlyInItsComments) {
  const std::string all = "<script> =1+1 '; drop table */ \"\n#error\r.err\n\\";
  for (const char* spelling : {"cpu", "nvptx:sm_90", "rocm:gfx942", "cuda:sm_90", "opencl"}) {
    SCOPED_TRACE(spelling);
    Operator op = load_operator("sum");
    Target target = find_target(spelling);
    const Code plain = code_of(recipe_of(op, {4, 8}, target), {"reduce=thread"});
    ASSERT_THAT(plain.text, HasSubstr("kernel0")) << plain.failure;

    op.source.replace(op.source.find("\"sum\""), 5, json(all).dump());
    target.model = all;
    const Code named = code_of(recipe_of(op, {4, 8}, target), {"reduce=thread"});
    EXPECT_EQ(without_comments(named.text), without_comments(plain.text));
    EXPECT_EQ(named.text.find("<script> =1+1 '; drop table") != std::string::npos,
              named.language.ends_with(" C"));
  }
}

}  // namespace
}  // namespace warpfold::reports
