// Judges the `model` strategy's settings by leaving each kernel out in turn: it chooses the
// settings on the other kernels' recordings, and reports how they do on the kernel's own.
//
//     search_settings ROUNDS FOLDER...
//
// Each folder holds KERNEL/NAME.csv.gz. A round searches every recording once, with each setting at
// a random one of its levels, so that every search informs the choice of every setting.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>

#include "base/error.hpp"
#include "base/numbers.hpp"
#include "problem/text.hpp"
#include "search/model/settings.hpp"
#include "search/replay.hpp"

namespace warpfold {
namespace {

constexpr std::size_t kLevels = 3;
constexpr std::int64_t kTrialsToChoose = 50;
constexpr int kSeedsToJudge = 20;  // The rounds use later seeds.

struct Setting {
  std::string_view name;
  double ModelSettings::* member;
  std::array<double, kLevels> levels;
};

constexpr std::array<Setting, 5> kSettings = {{
    {"weight_scale", &ModelSettings::weight_scale, {0.5, 1, 2}},
    {"combinations_weight", &ModelSettings::combinations_weight, {0, 0.8, 1.6}},
    {"power_bonus", &ModelSettings::power_bonus, {0, 0.1, 0.2}},
    {"log_time_weight", &ModelSettings::log_time_weight, {0, 0.05, 0.2}},
    {"margin", &ModelSettings::margin, {0, 0.2, 0.4}},
}};

// For each setting and level, a kernel's mean fraction of the optimum, less its mean over all
// levels.
using Effects = std::array<std::array<double, kLevels>, kSettings.size()>;
using Kernel = std::vector<Recording>;

std::map<std::string, Kernel> read_kernels(std::span<char*> folders) {
  std::vector<std::filesystem::path> paths;
  for (const char* folder : folders) {
    for (const auto& kernel : std::filesystem::directory_iterator(folder)) {
      if (!kernel.is_directory()) continue;
      for (const auto& file : std::filesystem::directory_iterator(kernel)) paths.push_back(file);
    }
  }
  std::ranges::sort(paths);
  std::map<std::string, Kernel> kernels;
  for (const auto& path : paths)
    kernels[path.parent_path().filename()].push_back(read_recording(path));
  if (kernels.size() < 2) fail("the folders must hold the recordings of two kernels or more");
  return kernels;
}

double search(const Recording& recording, const ModelSettings& model, std::int64_t trials,
              std::uint64_t seed) {
  const auto strategy =
      make_model_strategy_with(recording.table, {.seed = seed, .trials = trials}, model);
  return replay(recording, *strategy, trials).fraction_of_optimum;
}

Effects measure_effects(const Kernel& kernel, std::int64_t rounds, Random& random) {
  Effects effects{};
  const double searches_per_level = static_cast<double>(rounds * std::ssize(kernel)) / kLevels;
  for (const Recording& recording : kernel) {
    std::vector<std::pair<std::array<std::size_t, kSettings.size()>, double>> searches(rounds);
    double mean = 0;
    std::uint64_t seed = kSeedsToJudge;
    for (auto& [levels, fraction] : searches) {
      ModelSettings model;
      for (std::size_t s = 0; s < kSettings.size(); ++s) {
        levels[s] = random.below(kLevels);
        model.*kSettings[s].member = kSettings[s].levels[levels[s]];
      }
      fraction = search(recording, model, kTrialsToChoose, seed++);
      mean += fraction / static_cast<double>(rounds);
    }
    for (const auto& [levels, fraction] : searches) {
      for (std::size_t s = 0; s < kSettings.size(); ++s) {
        effects[s][levels[s]] += (fraction - mean) / searches_per_level;
      }
    }
  }
  return effects;
}

// Every kernel counts the same, however many recordings it has.
ModelSettings choose_without(std::string_view left_out,
                             const std::map<std::string, Effects>& effects) {
  ModelSettings model;
  for (std::size_t s = 0; s < kSettings.size(); ++s) {
    std::array<double, kLevels> sums{};
    for (const auto& [kernel, each] : effects) {
      if (kernel != left_out) std::ranges::transform(sums, each[s], sums.begin(), std::plus());
    }
    model.*kSettings[s].member = kSettings[s].levels[std::ranges::max_element(sums) - sums.begin()];
  }
  return model;
}

double mean_fraction(const Kernel& kernel, const ModelSettings& model, std::int64_t trials) {
  double sum = 0;
  for (const Recording& recording : kernel) {
    for (int seed = 0; seed < kSeedsToJudge; ++seed) sum += search(recording, model, trials, seed);
  }
  return sum / static_cast<double>(kSeedsToJudge * kernel.size());
}

std::string describe(const ModelSettings& model) {
  std::vector<std::string> parts;
  for (const Setting& setting : kSettings)
    parts.push_back(fmt::format("{}={}", setting.name, model.*setting.member));
  return fmt::to_string(fmt::join(parts, " "));
}

void run(std::span<char*> arguments) {
  if (arguments.size() < 2) fail("usage: search_settings ROUNDS FOLDER...");
  const std::int64_t rounds = parse_integer(arguments[0], "ROUNDS");
  if (rounds < 2) fail("ROUNDS must be at least 2");
  const std::map<std::string, Kernel> kernels = read_kernels(arguments.subspan(1));
  Random random(0);
  std::map<std::string, Effects> effects;
  for (const auto& [name, kernel] : kernels)
    effects[name] = measure_effects(kernel, rounds, random);

  fmt::print("| Left out | 50 trials | 100 trials | Chosen on the others |\n|---|---:|---:|---|\n");
  for (const auto& [name, kernel] : kernels) {
    const ModelSettings model = choose_without(name, effects);
    fmt::print("| {} | {:.3f} | {:.3f} | {} |\n", name, mean_fraction(kernel, model, 50),
               mean_fraction(kernel, model, 100), describe(model));
  }
  fmt::print("\nChosen on all: {}\nIn use:        {}\n", describe(choose_without("", effects)),
             describe({}));
}

}  // namespace
}  // namespace warpfold

int main(int count, char** arguments) try {
  warpfold::run(std::span(arguments, count).subspan(1));
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
