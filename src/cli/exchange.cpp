// The subcommands that exchange trials with other logs and other tuners: replay, merge and t4.

#include <cmath>

#include "cli/flags.hpp"
#include "cli/json.hpp"
#include "cli/progress.hpp"
#include "cli/text.hpp"

namespace warpfold::cli {
namespace {

int replay_command(const Options& options) {
  const tuning::Replay replay = tuning::replay(options.recording,
                                               {options.strategy,
                                                options.trials,
                                                options.seeds,
                                                options.seed,
                                                {options.priors.begin(), options.priors.end()}},
                                               options.setup);
  if (options.json) {
    print_json({{"fraction_of_optimum", replay.fraction_of_optimum},
                {"fractions", replay.fractions},
                {"strategy", replay.strategy},
                {"trials", replay.trials},
                {"seeds", options.seeds},
                {"priors", replay.priors},
                {"size", replay.size},
                {"best_time_us", replay.best_time_us}});
    return kDone;
  }
  const auto [worst, best] = std::ranges::minmax(replay.fractions);
  fmt::print(
      "space                {}, the best of {:.2f} us\n"
      "search               {}, {}, {}, {}\n"
      "fraction of optimum  {:.4f} (from {:.4f} to {:.4f})\n",
      count_of(static_cast<std::int64_t>(replay.size), "config"), replay.best_time_us,
      replay.strategy, count_of(std::llround(replay.trials), "trial"),
      count_of(options.seeds, "seed"), count_of(static_cast<std::int64_t>(replay.priors), "prior"),
      replay.fraction_of_optimum, worst, best);
  return kDone;
}

int merge_command(const Options& options) {
  Progress progress("merging the logs");
  const tuning::Merged merged =
      tuning::merge({options.logs.begin(), options.logs.end()}, options.setup);
  progress.clear();
  if (options.json) {
    print_json({{"new_tasks", merged.new_tasks},
                {"new_trials", merged.new_trials},
                {"tasks", merged.tasks},
                {"trials", merged.trials},
                {"unsettled", merged.unsettled}});
    return kDone;
  }
  fmt::print("{} has {} ({} new) of {} ({} new)\n", options.setup.db.string(),
             count_of(merged.trials, "trial"), merged.new_trials, count_of(merged.tasks, "task"),
             merged.new_tasks);
  if (merged.unsettled > 0) {
    note(
        fmt::format("no one final has judged all the trials of {} of them; to hold it, run the "
                    "same tune on this log",
                    merged.unsettled));
  }
  return kDone;
}

int t4_command(const Options& options) {
  OrderedJson list = OrderedJson::array();
  Rows rows;
  for (const auto& [path, subject, trials] :
       tuning::export_t4({options.output_file, options.ops}, options.setup)) {
    list.push_back({{"file", path.string()},
                    {"op", subject.op},
                    {"problem", subject.problem},
                    {"device", subject.device},
                    {"target", subject.target},
                    {"trials", trials}});
    rows.push_back({path.string(), count_of(trials, "trial")});
  }
  options.json ? print_json({{"files", list}}) : print_table(rows, "<>");
  return kDone;
}

}  // namespace

void declare_exchange(const Subcommands& subcommands) {
  Options& options = subcommands.options;
  Flags replay = subcommands.add("replay", replay_command, "Run a strategy on a recorded space");
  replay
      .text("SPACE", "", options.recording,
            "CSV, T4 results or a Kernel Tuner cache; it may be gzipped")
      ->required();
  replay.strategy();
  replay.integer(
      "--trials", "N", options.trials, 1, kAnyCount,
      fmt::format("Trials for each seed; by default at most {}", command::defaults().trials));
  replay.integer("--seeds", "K", options.seeds, 1, kAnyCount, "Searches to average; by default 1");
  replay.integer("--seed", "K", options.seed, 0, kAnyCount,
                 "The first search's seed; by default 0");
  replay.many("--prior", "FILE", options.priors, "Related recordings to start from");
  replay.json();
  replay.example({"warpfold tune sum --shape 64x1000 --trials 12 --record sum.csv",
                  "warpfold replay sum.csv --strategy random --trials 4 --seeds 10"});

  Flags merge = subcommands.add("merge", merge_command, "Add other logs to a log");
  merge.many("OTHER", "FILE", options.logs, "Logs to add; they are not changed")->required();
  merge.db();
  merge.json();
  merge.example({"warpfold tune sum --shape 64x1000 --trials 5 --db other.db",
                 "warpfold merge other.db --db all.db"});

  Flags t4 = subcommands.add("t4", t4_command, "Write a log's trials in the T4 results format");
  t4.db();
  t4.text("-o,--output", "PATH", options.output_file,
          "A folder, for a file to each problem and device; or one .json or .json.gz file")
      ->required();
  t4.each("--op", "NAME", options.ops, "Only these operators");
  t4.text("--device", "MODEL", options.setup.device, "Only this model of device");
  t4.json();
  t4.example({"warpfold tune sum --shape 64x1000 --trials 5", "warpfold t4 -o sum.json"});
}

}  // namespace warpfold::cli
