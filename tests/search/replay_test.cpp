#include "search/replay.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/numbers.hpp"
#include "formats/csv.hpp"
#include "problem/text.hpp"
#include "search/prior.hpp"

namespace warpfold {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatEq;
using ::testing::HasSubstr;
using ::testing::IsNan;
using ::testing::ThrowsMessage;

const std::filesystem::path kSource = WARPFOLD_SOURCE;

constexpr std::string_view kClean =
    "size,mode,time_ms,status\n"
    "2,fast,0.5,correct\n"
    "2,slow,,compile\n"
    "16,fast,2,correct\n";

Recording parse(std::string_view text) { return parse_recording(text, "f.csv"); }

// 1536 configs. The best has x * y = 64, a z of 5 and a w of 2, and large blocks fail.
Recording made_up(int best_z = 5) {
  std::string text = "x,y,z,w,time_ms,status\n";
  for (int i = 0; i < 1536; ++i) {
    const int x = 1 << (i % 8);
    const int y = 1 << (i / 8 % 6);
    const int z = 1 + i / 48 % 8;
    const int w = i / 384;
    const double time = 1 + 0.5 * std::abs(std::log2(x * y / 64.0)) +
                        0.05 * std::abs(std::log2(x / 16.0)) + 0.2 * std::abs(z - best_z) +
                        (w == 2 ? 0 : 0.3);
    text +=
        fmt::format("{},{},{},{},{},{}\n", x, y, z, w, time, x * y > 256 ? "runtime" : "correct");
  }
  return parse(text);
}

double mean_fraction(const Recording& recording, std::string_view strategy,
                     StrategySettings settings, std::int64_t batch = 1) {
  constexpr int kSeeds = 8;
  double sum = 0;
  for (settings.seed = 0; settings.seed < kSeeds; ++settings.seed) {
    sum += replay(recording, find_strategy(strategy), settings, batch).fraction_of_optimum;
  }
  return sum / kSeeds;
}

TEST(Recording, HasNumbersInOrderAndWordsApart) {
  const Recording recording = parse(kClean);
  EXPECT_THAT(recording.table.knobs[0].numbers, ElementsAre(2, 16));
  EXPECT_THAT(recording.table.knobs[1].numbers, ElementsAre());
  EXPECT_EQ(recording.outcomes[1].status, Status::compile);
  EXPECT_EQ(recording.best_us(), 500);
  EXPECT_EQ(format_recording(recording), kClean);
}

TEST(Recording, IsTheSameAsASpreadsheetSavesIt) {
  EXPECT_EQ(format_recording(parse("\xEF\xBB\xBF\"status\",size,\"time_ms\",mode\r\n"
                                   "correct,\"16\",2.0, fast\r\n\r\n"
                                   "compile,2.0,\"\",slow\r\n"
                                   "correct,2,5E-01,\"fast\"\r\n,,,")),
            kClean);
  const std::string quoted = "\"a,\"\"b\",time_ms,status\n1,1,correct\n";
  EXPECT_EQ(format_recording(parse(quoted)), quoted);
}

TEST(Recording, IsTheSameWithAnyDelimiterTitleOrUnit) {
  for (const char* text : {
           "size;mode;time_ms;status\n2;fast;0,5;correct\n2,0;slow;;compile\n16;fast;2,000;correct",
           "size\tmode\tTime_ms\tStatus\n2\tfast\t."
           "5\tCorrect\n2\tslow\t\tcompile\n16\tfast\t2\tcorrect",
           "A 5\" title, of 2024\n\nsep=|\nsize|mode|Time (us)|status||\n"
           "2|fast|500|correct||\n2|slow|NA|compile\n16|fast|2000|correct|||\n",
           ",size,mode,time_ms,status\n0,2,fast,0.5,correct\n1,2,slow,,compile\n2,16,fast,2,"
           "correct",
       }) {
    EXPECT_EQ(format_recording(parse(text)), kClean) << text;
  }
  const std::string odd = "\"a;b\",time_ms,status\n#1,1,correct\n\"x\ny\",2,correct\n";
  EXPECT_EQ(format_recording(parse(odd)), odd);
}

TEST(Recording, NamesTheLineOfEachFault) {
  for (const auto& [row, message] : std::vector<std::pair<std::string, std::string>>{
           {"4,fast,1", "f.csv:5: 3 fields"},
           {"4,fast,1,fine", "f.csv:5: unknown status 'fine'"},
           {"4,fast,,correct", "f.csv:5: a correct config needs a time above 0"},
           {"4,fast,nan,correct", "f.csv:5: a correct config needs a time above 0"},
           {"4,fast,-1,correct", "f.csv:5: a correct config needs a time above 0"},
           {",fast,1,correct", "f.csv:5: the knob 'size' has no value"},
           {"4,\"fast,1,correct", "f.csv:5: a quote is not closed"},
           {"2,fast,1,correct", "f.csv:5: the same config as on line 2"}}) {
    EXPECT_THAT([&] { parse(std::string(kClean) + row); },
                ThrowsMessage<InputError>(HasSubstr(message)));
  }
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "has no configs"},
           {"a,time_ms,status\n", "has no configs"},
           {"a;time;status\n",
            "f.csv:1: no column 'time_ms'; the columns are 'a', 'time', 'status'"},
           {"a;time_ms;status\n1;1,250;correct\n", "f.csv:2: '1,250' may have a decimal comma"},
           {"a,time_ms,Time_ms,status\n", "two columns are named 'Time_ms'"},
           {"a,a,time_ms,status\n", "two columns are named 'a'"},
           {"a,,time_ms,status\n1,2,3,correct\n", "f.csv:2: column 2 has no name"},
           {"time_ms,status\n", "no column for a knob"}}) {
    EXPECT_THAT([&] { parse(text); }, ThrowsMessage<InputError>(HasSubstr(message)));
  }
}

TEST(Recording, RefusesAPackedFileThatIsCutShort) {
  const std::string path = ::testing::TempDir() + fmt::format("space-{}.csv.gz", getpid());
  const Recording recording = made_up();
  write_recording(path, recording);
  EXPECT_EQ(format_recording(read_recording(path)), format_recording(recording));
  const std::string packed = read_file(path);
  write_file(path, packed.substr(0, packed.size() / 2));
  EXPECT_THAT([&] { read_recording(path); },
              ThrowsMessage<InputError>(HasSubstr("unexpected end")));
  std::filesystem::remove(path);
}

TEST(Replay, CountsFailuresAsTrials) {
  const Recording recording = parse("a,time_ms,status\n1,,runtime\n2,4,correct\n3,1,correct\n");
  const auto fraction = [&](std::int64_t trials) {
    return replay(recording, make_exhaustive_strategy, {.trials = trials}).fraction_of_optimum;
  };
  EXPECT_THAT((std::array{fraction(1), fraction(2), fraction(3)}), ElementsAre(0, 0.25, 1));
  for (const std::string_view name : strategy_names()) {
    EXPECT_EQ(replay(recording, find_strategy(name), {.trials = 99}).trials, 3) << name;
    EXPECT_EQ(mean_fraction(parse("a,time_ms,status\n1,4,correct\n"), name, {.trials = 9}), 1)
        << name;
  }
}

TEST(Prior, GoesByTheKnobsAndValuesThatBothHave) {
  const ConfigTable table = parse(kClean).table;
  const auto prior_of = [&](std::string_view text) { return make_prior(table, parse(text)); };
  EXPECT_THAT(
      prior_of("extra,size,time_ms,status\n0,2,8,correct\n1,2,4,correct\n0,16,1,correct\n").value(),
      ElementsAre(FloatEq(0.25), FloatEq(0.25), FloatEq(1)));
  // The fastest has a size that the table lacks, and speaks for its nearest config.
  EXPECT_THAT(prior_of("mode,size,time_ms,status\nslow,4,1,correct\nfast,16,2,correct\n").value(),
              ElementsAre(IsNan(), FloatEq(1), FloatEq(0.5)));
  EXPECT_FALSE(prior_of("other,time_ms,status\n2,1,correct\n"));
  EXPECT_FALSE(prior_of("size,time_ms,status\n2,,compile\n"));
}

TEST(ModelSearch, BeatsRandomSearchEvenInBatches) {
  const Recording recording = made_up();
  EXPECT_LT(mean_fraction(recording, "random", {.trials = 60}), 0.85);
  EXPECT_GT(mean_fraction(recording, "model", {.trials = 60}), 0.95);
  EXPECT_GT(mean_fraction(recording, "model", {.trials = 64}, 8), 0.93);
  EXPECT_GT(mean_fraction(recording, "evolution", {.trials = 100}), 0.9);
}

TEST(ModelSearch, LearnsWhatFails) {
  const Recording recording = made_up();  // 21% fail.
  int failures = 0;
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    const auto strategy = make_model_strategy(recording.table, {.seed = seed, .trials = 40});
    for (int trial = 0; trial < 40; ++trial) {
      const ConfigId config = strategy->propose(1).at(0);
      strategy->observe(config, recording.outcomes[config]);
      failures += recording.outcomes[config].time_us ? 0 : 1;
    }
  }
  EXPECT_LE(failures, 0.12 * 8 * 40);
}

TEST(ModelSearch, StopsByItselfOnlyIfItMay) {
  const Recording recording = made_up();
  const Replayed stopped =
      replay(recording, make_model_strategy, {.trials = 300, .may_stop = true});
  EXPECT_LT(stopped.trials, 150);
  EXPECT_EQ(stopped.fraction_of_optimum, 1);
  EXPECT_EQ(replay(recording, make_model_strategy, {.trials = 300}).trials, 300);
  const Prior prior = make_prior(recording.table, made_up(6)).value();
  EXPECT_LT(
      replay(recording, make_model_strategy, {.trials = 300, .may_stop = true, .priors = {prior}})
          .trials,
      150);
}

TEST(ModelSearch, StartsFromASparsePriorAndRecoversFromAWrongOne) {
  const Recording recording = made_up();
  Prior sparse = make_prior(recording.table, made_up(6)).value();
  for (std::size_t i = 0; i < sparse.size(); ++i) {
    if (mix(i) % 10 != 0) sparse[i] = NAN;
  }
  EXPECT_GT(mean_fraction(recording, "model", {.trials = 6, .priors = {sparse}}),
            mean_fraction(recording, "model", {.trials = 6}) + 0.1);

  Prior wrong = make_prior(recording.table, recording).value();
  for (float& speed : wrong) speed = 1 - speed;
  EXPECT_GT(mean_fraction(recording, "model", {.trials = 80, .priors = {wrong}}), 0.95);
}

// 4096 configs. With a `mode` of 0 there is a broad plateau at a time of 1.5. With 1, most configs
// are slower, but a peak rises to a time of 1, unless `has_peak` is false.
Recording plateau_and_peak(bool has_peak) {
  std::string text = "mode,a,b,c,d,time_ms,status\n";
  for (int i = 0; i < 4096; ++i) {
    const int mode = i % 2;
    const int a = i / 2 % 8;
    const int b = i / 16 % 8;
    const int c = i / 128 % 8;
    const int d = i / 1024;
    const int from_plateau = std::max(0, 4 - a) + std::max(0, b - 3);
    const int from_peak = std::abs(a - 1) + std::abs(b - 6) + std::abs(c - 2);
    double time = 1.5 + 0.6 * from_plateau;
    if (mode == 1) time = has_peak ? 1 + 0.3 * from_peak : 3 * time;
    time *= 1 + static_cast<double>(mix(i) % 100) / 1e4;
    text += fmt::format("{},{},{},{},{},{},correct\n", mode, a, b, c, d, time);
  }
  return parse(text);
}

TEST(ModelSearch, IsNotTrappedByAPriorThatKnowsOnlyALocalOptimum) {
  const Recording recording = plateau_and_peak(true);
  const std::vector<Prior> priors = {make_prior(recording.table, plateau_and_peak(false)).value()};
  EXPECT_NEAR(mean_fraction(recording, "model", {.trials = 10, .priors = priors}), 1 / 1.5, 0.02);
  for (const std::int64_t batch : {1, 4}) {
    const double cold = mean_fraction(recording, "model", {.trials = 60}, batch);
    EXPECT_GT(cold, 0.79);  // About half of the seeds find the peak. Each is worth 0.04.
    EXPECT_GT(mean_fraction(recording, "model", {.trials = 60, .priors = priors}, batch),
              cold - 0.05)
        << batch;
  }
}

// The tuner makes a new strategy for each slice of a search, and tells it the earlier trials.
TEST(ModelSearch, IsNotTrappedByAPriorAfterResuming) {
  const Recording recording = plateau_and_peak(true);
  StrategySettings settings{
      .trials = 64, .priors = {make_prior(recording.table, plateau_and_peak(false)).value()}};
  int escapes = 0;
  for (; settings.seed < 8; ++settings.seed) {
    std::vector<ConfigId> tried = {0};  // The default.
    double best_us = 1e9;
    while (std::ssize(tried) < settings.trials) {
      const auto strategy = make_model_strategy(recording.table, settings);
      for (const ConfigId config : tried) strategy->observe(config, recording.outcomes[config]);
      for (int trial = 0; trial < 21; ++trial) {
        const ConfigId config = tried.emplace_back(strategy->propose(1).at(0));
        strategy->observe(config, recording.outcomes[config]);
        best_us = std::min(best_us, *recording.outcomes[config].time_us);
      }
    }
    escapes += best_us < 1100 ? 1 : 0;
  }
  EXPECT_GE(escapes, 3);
}

TEST(ModelSearch, LosesLittleToAShuffledOrInvertedPrior) {
  const Recording recording =
      read_recording(kSource / "tests/search/spaces/linear/12x512x768.csv.gz");
  Prior shuffled = make_prior(recording.table, recording).value();
  Prior inverted = shuffled;
  Random(0).shuffle(shuffled);
  for (float& speed : inverted) speed = 1 - speed;
  const double cold = mean_fraction(recording, "model", {.trials = 50});
  for (const Prior& prior : {shuffled, inverted}) {
    EXPECT_GT(mean_fraction(recording, "model", {.trials = 50, .priors = {prior}}), cold - 0.02);
  }
}

TEST(ModelSearch, TriesWhatAPriorFavoursFirstWithAnyBudget) {
  const Recording recording = made_up();
  const Prior prior = make_prior(recording.table, recording).value();
  for (const std::int64_t trials : {5, 200}) {
    const auto strategy =
        make_model_strategy(recording.table, {.trials = trials, .priors = {prior}});
    EXPECT_GT(replay(recording, *strategy, 3).fraction_of_optimum, 0.95) << trials;
  }
}

// The recordings are of three problems of bench/search_cpu.py, on an idle AMD EPYC.
TEST(ModelSearch, BeatsRandomSearchOnOurOwnRecordedSpaces) {
  double lead = 0;
  for (const char* name : {"softmax", "layer_norm", "variance"}) {
    const Recording recording =
        read_recording(kSource / fmt::format("tests/search/spaces/{}.csv.gz", name));
    lead += mean_fraction(recording, "model", {.trials = 60}) -
            mean_fraction(recording, "random", {.trials = 60});
  }
  EXPECT_GT(lead, 0);
}

// Made by bench/search_record.py.
TEST(ModelSearch, NearsTheOptimumOfOurTiledAndNestedSpaces) {
  for (const char* name :
       {"linear/48x512x256", "linear_q4_0/4x1024x512", "decode_attention/1x16x64"}) {
    const Recording recording =
        read_recording(kSource / fmt::format("tests/search/spaces/{}.csv.gz", name));
    const double fraction = mean_fraction(recording, "model", {.trials = 50});
    EXPECT_GT(fraction, 0.97) << name;
    EXPECT_GT(fraction, mean_fraction(recording, "random", {.trials = 50}) + 0.04) << name;
  }
}

// The fraction of the optimum that Kernel Tuner's best strategy reaches in so many trials.
double kernel_tuner_best(const std::filesystem::path& baseline, std::string_view kernel,
                         std::string_view gpu, std::int64_t trials) {
  const std::string text = read_file(baseline);
  LineReader lines(text, baseline);
  CsvReader table(lines, Comments::none);
  table.next();
  EXPECT_THAT(table.fields(),
              ElementsAre("kernel", "gpu", "strategy", "budget", "seeds", "fraction_of_optimum"));
  std::optional<double> best;
  while (table.next()) {
    const Fields& row = table.fields();
    if (row.at(0) != kernel || row.at(1) != gpu || parse_integer(row.at(3), "budget") != trials)
      continue;
    best = std::max(best.value_or(0), parse_number(row.at(5), "fraction"));
  }
  return best.value();
}

TEST(ModelSearch, BeatsKernelTunerOnARecordedGpu) {
  const std::filesystem::path folder = kSource / "../shared/spaces";
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << folder << " is absent";
  const auto theirs = [&](std::int64_t trials) {
    return kernel_tuner_best(folder / "kernel_tuner_baseline.csv", "convolution", "RTX_3090",
                             trials);
  };
  const Recording recording = read_recording(folder / "convolution/RTX_3090.csv.gz");
  for (const std::int64_t trials : {25, 50, 100}) {
    EXPECT_GT(mean_fraction(recording, "model", {.trials = trials}), theirs(trials)) << trials;
  }
  const Prior prior =
      make_prior(recording.table, read_recording(folder / "convolution/RTX_Titan.csv.gz")).value();
  EXPECT_GT(mean_fraction(recording, "model", {.trials = 10, .priors = {prior}}), theirs(50));
}

}  // namespace
}  // namespace warpfold
