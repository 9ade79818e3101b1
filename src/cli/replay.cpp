// The subcommand that runs a strategy on a recorded space.

#include "search/replay.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "cli/output.hpp"
#include "search/prior.hpp"

namespace warpfold::cli {

int replay_command(const Options& options) {
  StrategyMaker& make = find_strategy(options.strategy);
  const Recording recording = read_recording(options.recording);
  const auto size = static_cast<std::int64_t>(recording.table.size());
  StrategySettings settings{.trials = options.trials.value_or(kDefaultTrials),
                            .may_stop = !options.trials};
  for (const std::string& path : options.priors) {
    if (auto prior = make_prior(recording.table, read_recording(path))) {
      settings.priors.push_back(std::move(*prior));
    } else {
      note(fmt::format("--prior {} is left out: none of its correct configs is like one of {}",
                       path, options.recording));
    }
  }
  const std::optional<double> best_us = recording.best_us();
  if (!best_us)
    fail<NoResult>("no config of {} is correct, so it has no optimum", options.recording);

  std::vector<double> fractions;
  double sum = 0;
  std::int64_t trials = 0;
  for (std::int64_t i = 0; i < options.seeds; ++i) {
    settings.seed = options.seed + i;
    const Replayed result = replay(recording, make, settings);
    sum += fractions.emplace_back(result.fraction_of_optimum);
    trials += result.trials;
  }
  const double mean = sum / static_cast<double>(options.seeds);
  const double mean_trials = static_cast<double>(trials) / static_cast<double>(options.seeds);

  if (options.json) {
    print_json({{"fraction_of_optimum", mean},
                {"fractions", fractions},
                {"strategy", options.strategy},
                {"trials", mean_trials},
                {"seeds", options.seeds},
                {"priors", settings.priors.size()},
                {"size", size},
                {"best_time_us", *best_us}});
    return kDone;
  }
  const auto [worst, best] = std::ranges::minmax(fractions);
  fmt::print(
      "space                {} configs, the best of {:.2f} us\n"
      "search               {}, {:.0f} trials, {} seeds, {} priors\n"
      "fraction of optimum  {:.4f} (from {:.4f} to {:.4f})\n",
      size, *best_us, options.strategy, mean_trials, options.seeds, settings.priors.size(), mean,
      worst, best);
  return kDone;
}

}  // namespace warpfold::cli
