// The tune subcommand.

#include <fmt/format.h>

#include "cli/flags.hpp"
#include "cli/signals.hpp"
#include "cli/tune_progress.hpp"
#include "cli/tune_results.hpp"

namespace warpfold::cli {
namespace {

std::vector<tuning::Problem> problems_to_tune(const Options& options) {
  if (options.workload.empty()) {
    if (options.op.empty()) throw_error("OP or --workload is required; see warpfold tune --help");
    return problems_of(options);
  }
  std::vector<tuning::Problem> problems = tuning::read_workload(options.workload, options.setup);
  for (tuning::Problem& problem : problems) problem.batch_invariant |= options.batch_invariant;
  return problems;
}

tuning::Shard parse_shard(std::string_view text) {
  if (text.empty()) return {};
  const std::size_t slash = text.find('/');
  if (slash == text.npos)
    throw_error("--shard '{}' should be like 3/8, for the third of eight", text);
  return {command::parse_integer(text.substr(0, slash), "--shard"),
          command::parse_integer(text.substr(slash + 1), "--shard")};
}

std::vector<int> parse_gpus(std::string_view text) {
  std::vector<int> gpus;
  for (const std::string& word : command::parse_list(text)) {
    const std::int64_t index = command::parse_integer(word, "--gpus");
    if (!std::in_range<int>(index)) throw_error("--gpus: {} is too large", index);
    gpus.push_back(static_cast<int>(index));
  }
  return gpus;
}

int tune_command(const Options& options) {
  const std::vector<tuning::Problem> problems = problems_to_tune(options);
  const bool is_list = !options.workload.empty() || problems.size() > 1;
  const bool is_one_shape =
      !is_list && !command::has_ranges(problems[0]) && !problems[0].batch_invariant;
  const tuning::Shard shard = parse_shard(options.shard);
  TuneDisplay display(is_list);
  tuning::Setup setup = options.setup;
  setup.on_note = [&](std::string_view text) { display.line(fmt::format("note: {}", text)); };
  const auto on_step = [&](const tuning::Step& step) {
    stop_on_signals();  // Before the first step, a signal may as well end the process.
    display.step(step);
  };
  const std::vector<tuning::Tuned> results =
      tuning::tune_all(problems,
                       {.trials = options.trials,
                        .seconds = options.seconds,
                        .kernels = options.kernels,
                        .strategy = options.strategy,
                        .seed = options.seed,
                        .record = options.recording,
                        .on_step = on_step,
                        .on_trial = [&](const auto& now) { display.trial(now); },
                        .shard = shard,
                        .dry_run = options.dry_run,
                        .gpus = parse_gpus(options.gpus),
                        .on_phase = [&](std::string_view text) { display.phase(text); }},
                       setup);
  display.clear();
  if (options.dry_run) {
    print_dry_run(results, options.json);
    return kDone;
  }

  const tuning::Tuned sum = sum_up(results);
  display.line(results.empty()
                   ? fmt::format("Shard {}/{} has nothing to tune", shard.number, shard.count)
                   : fmt::format("{}{} new trials, and {} from {}",
                                 sum.interrupted ? "Interrupted after " : "", sum.measured,
                                 sum.reused, setup.db.string()));
  if (!is_one_shape) {
    print_all(results, options.json);
  } else if (results[0].config) {
    print_one(results[0], options.json);
  }
  if (!sum.failure.empty()) throw tuning::NoResult(sum.failure);
  return sum.interrupted ? stopped_status() : kDone;
}

}  // namespace

void declare_tune(const Subcommands& subcommands) {
  Options& options = subcommands.options;
  constexpr int kMostKernels = 1024;
  const command::Defaults defaults = command::defaults();
  Flags tune =
      subcommands.add("tune", tune_command, "Search for the fastest schedule, and log each trial");
  tune.problem("4096x1024, a range 1..4096x1024, or a list {1,8}x1024");
  tune.workload();
  tune.db();
  tune.integer("--trials", "N", options.trials, 1, kAnyCount,
               fmt::format("Trials for each problem, counting those in the log; by default at most "
                           "{}, or {} for each sample shape of a range",
                           defaults.trials, defaults.trials_per_point));
  tune.integer(
      "--kernels", "N", options.kernels, 1, kMostKernels,
      fmt::format("The most kernels to keep for a range; by default {}", defaults.kernels));
  tune.duration("--seconds", options.seconds, "Stop after about this long, in all");
  tune.strategy();
  tune.text("--record", "FILE", options.recording,
            "Also write the problem's trials as CSV, for replay");
  tune.trial_settings();
  tune.text("--gpus", "LIST", options.gpus,
            "The GPUs to use, as their driver numbers them: 0,2; by default all of one model");
  tune.text("--shard", "I/N", options.shard,
            "Only this part of the problems, or of one problem's space and trials: 3/8");
  tune.flag("--dry-run", options.dry_run, "Only check the problems, and list them");
  tune.example({"warpfold tune mean --shape 32x64x32x32 --axis 0,2,3 --seconds 5"});
}

}  // namespace warpfold::cli
