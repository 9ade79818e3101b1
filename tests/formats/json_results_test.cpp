#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/error.hpp"
#include "formats/recording.hpp"

namespace warpfold {
namespace {

std::string as_csv(const std::string& json) {
  return format_recording(parse_recording(json, "f.json"));
}

auto refuses(const std::string& cause) {
  return testing::ThrowsMessage<InputError>(testing::HasSubstr(cause));
}

// As Kernel Tuner leaves it while it runs.
std::string open_cache(const std::vector<std::string>& entries) {
  std::string text = R"({"kernel_name": "} \" NaN {", "tune_params_keys": ["a"],
"tune_params": {"a": [1, 2]}, "cache": {)";
  for (std::size_t i = 0; i < entries.size(); ++i) {
    text += fmt::format("\n\"{}\": {{{}}},", i, entries[i]);
  }
  return text;
}

std::string t4(const std::string& fields, const std::string& rest = "") {
  return fmt::format(
      R"({{"results": [{{"configuration": {{"a": 1}}, "invalidity": "correct", {}}}]{}}})", fields,
      rest);
}

TEST(KernelTunerCache, HasFailuresOfEveryAgeAndPythonsNumbers) {
  EXPECT_EQ(
      as_csv("\xEF\xBB\xBF\r\n" +
             open_cache({R"("a": 7, "time": 1.5, "GFLOP/s": NaN, "x": [-Infinity, Infinity])",
                         R"("a": 1, "time": "CompilationFailedConfig")",
                         R"("a": 2, "GFLOP/s": "RuntimeFailedConfig")",
                         R"("a": 3, "__error__": "InvalidConfig")", R"("a": 4, "time": 1e20)",
                         R"("a": 7.0, "time": 9)"})),
      "a,time_ms,status\n1,,compile\n2,,runtime\n3,,constraints\n4,,runtime\n7,1.5,correct\n");
}

TEST(KernelTunerCache, TakesKnobsOfAnyType) {
  EXPECT_EQ(as_csv(open_cache({R"("a": "NaN", "time": 1)", R"("a": true, "time": 2)",
                               R"("a": [1, 2], "time": 3)"})),
            "a,time_ms,status\nNaN,1,correct\n\"[1,2]\",3,correct\ntrue,2,correct\n");
}

TEST(KernelTunerCache, KeepsItsWholeConfigsWhereverItWasCut) {
  const std::string first = R"("a": 1, "time": 2)";
  const std::size_t one = open_cache({first}).size() - 1;
  std::string text = open_cache({first, R"("a": 2, "times": [3, 5], "x": {"\"}": {}}, "time": 4)"});
  const std::size_t two = text.size() - 1;
  text.replace(two, 1, "}\n}");
  for (std::size_t size = 1; size <= text.size(); ++size) {
    const std::string cut = text.substr(0, size);
    if (size < one) {
      EXPECT_THAT([&] { as_csv(cut); }, refuses("ends before its first config"));
    } else {
      EXPECT_EQ(parse_recording(cut, "f.json").table.size(), size < two ? 1 : 2) << cut;
    }
  }
}

TEST(T4Results, TakeTheMeasurementsUnitElseTheFilesElseMilliseconds) {
  const auto time_us = [](const std::string& unit, const std::string& usual) {
    const std::string time = R"("measurements": [{"name": "power", "value": 9, "unit": "W"},
                                                 {"name": "Time", "value": 2, "unit": ")";
    const std::string rest = usual.empty() ? "" : R"(, "metadata": {"timeunit": ")" + usual + "\"}";
    return parse_recording(t4(time + unit + "\"}]", rest), "f.json").best_us();
  };
  EXPECT_EQ(time_us("", ""), 2000);
  EXPECT_EQ(time_us("", "miliseconds"), 2000);
  EXPECT_EQ(time_us("", "Microseconds"), 2);
  EXPECT_EQ(time_us("ns", "seconds"), 0.002);
  EXPECT_EQ(time_us("s", ""), 2e6);
  EXPECT_THAT([&] { time_us("cycles", ""); }, refuses("config 1: unknown unit of time \"cycles\""));
}

TEST(T4Results, TakeTheTimeThatTheObjectiveNames) {
  const auto time_us = [](const std::string& objective, const std::string& name) {
    return parse_recording(
               t4(fmt::format(
                   R"("objectives": ["{}"], "times": {{"runtimes": [7]}}, "measurements": [
                                  {{"name": "Energy", "value": 9, "unit": "J"}},
                                  {{"name": "{}", "value": 7, "unit": "Microseconds"}}])",
                   objective, name)),
               "f.json")
        .best_us();
  };
  EXPECT_EQ(time_us("TotalDuration", "TotalDuration"), 7);
  EXPECT_EQ(time_us("latency", "Latency"), 7);
  EXPECT_EQ(time_us("Energy", "TotalDuration"), 7);
  EXPECT_THAT([&] { time_us("Energy", "Overhead"); }, refuses("its time has no unit"));
}

TEST(T4Results, NeedATimeAndARightAnswerToBeCorrect) {
  const auto row = [](const std::string& fields) { return as_csv(t4(fields)).substr(17); };
  EXPECT_EQ(row(R"("times": {"runtimes": [1, 2]})"), "1,1.5,correct\n");
  EXPECT_EQ(row(R"("times": {"runtimes": [1]}, "correctness": 0)"), "1,,correctness\n");
  EXPECT_EQ(row(R"("measurements": [{"name": "time", "value": "InvalidConfig"}])"),
            "1,,constraints\n");
}

TEST(JsonResults, NameEachFault) {
  const std::string good = t4(R"("times": {"runtimes": [1]})");
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"{}", "has neither the 'results' of T4 nor the 'cache'"},
           {R"({"results": []})", "f.json has no configs"},
           {"{\n'results': []}", "f.json is not JSON: parse error at line 2"},
           {good.substr(0, good.size() - 2), "f.json is cut short"},
           {"{\"a\":" + std::string(100'000, '['), "nested more than 64 deep"},
           {R"({"cache": {"1": {"time": 1}}})", "names no knobs in 'tune_params_keys'"},
           {R"({"results": [{"configuration": 4}]})", "names no knobs in 'configuration'"},
           {R"({"results": [{"configuration": {"a": 1}}]})", "config 1: unknown invalidity null"},
           {t4(R"("times": {})"), "config 1: a correct config needs a time above 0, not null"},
           {open_cache({R"("a": 1, "time": "soon")"}), "needs a time above 0, not \"soon\""},
           {open_cache({R"("a": 1, "time": -1)"}), "needs a time above 0, not -1"},
           {open_cache({R"("a": 1, "time": 1)", R"("time": 1)"}),
            "f.json, config 2: the knob 'a' has no value"}}) {
    EXPECT_THAT([&] { as_csv(text); }, refuses(message));
  }
}

}  // namespace
}  // namespace warpfold
