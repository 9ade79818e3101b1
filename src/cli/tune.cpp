// The subcommands that write or read the log: tune, lookup and report.

#include "search/tune.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "base/error.hpp"
#include "cli/output.hpp"
#include "cli/request.hpp"
#include "cli/work.hpp"
#include "report/figures.hpp"
#include "report/report.hpp"
#include "search/configs.hpp"
#include "search/lookup.hpp"
#include "search/recording.hpp"
#include "search/strategy.hpp"

namespace warpfold::cli {
namespace {

// What shells report for a command that a signal ended, less the signal's number.
constexpr int kSignalled = 128;

constexpr int kFailuresShown = 10;  // The log has them all.

std::atomic<bool> stop_asked;
std::atomic<int> stop_signal;

void stop_on_signals() {
  for (const int number : {SIGINT, SIGTERM}) {
    std::signal(number, [](int received) {
      stop_signal = received;
      stop_asked = true;
    });
  }
}

// Only the knobs that vary in the space.
std::string brief(const OperatorSpace& space, const Config& config) {
  std::vector<std::string> parts;
  for (std::size_t s = 0; s < config.size(); ++s) {
    for (const Knob& knob : knobs()) {
      const int value = knob.get(config[s]);
      if (std::ranges::any_of(space.stages()[s].configs(),
                              [&](const Schedule& other) { return knob.get(other) != value; })) {
        parts.push_back(fmt::format("{}{}={}", space.prefix(s), knob.name, knob.spell(value)));
      }
    }
  }
  return parts.empty() ? "the only config" : fmt::to_string(fmt::join(parts, ","));
}

void show_trial(Progress& progress, const OperatorSpace& space, const TuneProgress& now,
                int& failures) {
  const std::string count = now.total ? fmt::format("[{:>{}}/{}]", now.done,
                                                    std::to_string(*now.total).size(), *now.total)
                                      : fmt::format("[{:>3}]", now.done);
  const Outcome& outcome = now.trial.outcome;
  if (now.improved) {
    progress.line(
        fmt::format("{} {:>10.2f} us  {}", count, *now.best_us, brief(space, now.config)));
  } else if (outcome.status != Status::correct && ++failures <= kFailuresShown) {
    progress.line(fmt::format("{} {:>13}  {}: {}", count, name(outcome.status),
                              brief(space, now.config),
                              outcome.message.substr(0, outcome.message.find('\n'))));
  } else {
    progress.status(fmt::format(
        "{} {}, {} failed", count,
        now.best_us ? fmt::format("best {:.2f} us", *now.best_us) : "none correct", failures));
  }
}

OrderedJson tune_json(const OperatorSpace& space, const TuneResult& result) {
  const TaskSummary& summary = result.summary;
  const std::int64_t correct = summary.counts[static_cast<std::size_t>(Status::correct)];
  return {{"config", config_json(space, parse_logged(space, summary.best->config))},
          {"time_us", or_null(time_of(summary.best))},
          {"match", name(Match::exact)},
          {"default_time_us", or_null(time_of(summary.default_trial))},
          {"measured", result.measured},
          {"reused", result.reused},
          {"failed", trial_count(summary) - correct},
          {"bytes", summary.task.bytes},
          {"copy_gbps", or_null(summary.copy_gbps)},
          {"device", summary.task.key.device},
          {"interrupted", result.interrupted}};
}

[[noreturn]] void fail_without_best(const TaskSummary& summary, const std::string& db) {
  std::string failures;
  for_each_failure(summary, [&](std::string_view status, std::int64_t count) {
    failures += fmt::format("{}{} {}", failures.empty() ? "" : ", ", count, status);
  });
  fail<NoResult>("no schedule was correct ({}); the table 'trials' of {} has each cause", failures,
                 db);
}

void refuse_the_log(std::string_view flag, const std::string& path, const std::string& db) {
  // Neither need be there yet.
  std::error_code error;
  const auto resolved = [&](const std::string& each) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(each, error), error);
  };
  if (std::filesystem::equivalent(path, db, error) || (resolved(path) == resolved(db) && !error)) {
    fail("{} {} is the log itself; choose another file", flag, path);
  }
}

}  // namespace

int tune_command(const Options& options) {
  find_strategy(options.strategy);
  if (!options.recording.empty()) refuse_the_log("--record", options.recording, options.db);
  const auto [op, problem, given] = read_work(load_operator(options.op), options);
  const Machine machine = machine_to_run_on(options, problem);
  const OperatorSpace space(op, problem, machine.target);
  TuneSettings settings{options.db, cache_of(options), options.strategy, options.seed,
                        options.trials};
  if (options.seconds) settings.seconds = Seconds(*options.seconds);

  stop_on_signals();
  Progress progress;
  progress.line(fmt::format("Tuning {} {} on {} ({}), among {} schedules", op.signature.name,
                            problem.label, machine.name, machine.target.spelling(),
                            count_configs(space)));
  int failures = 0;
  const TuneResult result =
      tune(space, given, machine, processes_for(options, machine, problem, &stop_asked), settings,
           [&](const TuneProgress& now) { show_trial(progress, space, now, failures); });
  if (!result.warning.empty()) progress.line("warning: " + result.warning);
  progress.line(fmt::format("{}{} new trials, and {} from {}",
                            result.interrupted ? "Interrupted after " : "", result.measured,
                            result.reused, options.db));
  if (!options.recording.empty() && result.summary.best) {
    write_recording(options.recording,
                    record_trials(Log::open_for_reading(options.db).trials(result.summary.id)));
  }

  if (result.summary.best && options.json) {
    print_json(tune_json(space, result));
  } else if (result.summary.best) {
    fmt::print("{}", render_comparison(result.summary));
  } else if (!result.interrupted) {
    fail_without_best(result.summary, options.db);
  }
  return result.interrupted ? kSignalled + stop_signal : kDone;
}

int lookup_command(const Options& options) {
  const auto [op, problem, given] = read_work(load_operator(options.op), options);
  const Machine machine = find_machine(options.target, options.device);
  const OperatorSpace space(op, problem, machine.target);
  const Answer answer = lookup(options.db, space, given, machine, cache_of(options));
  if (options.exact && answer.match != Match::exact) {
    fail<NoResult>("{} has no result for {} {} on {}; run warpfold tune, or drop --exact",
                   options.db, op.signature.name, problem.label,
                   make_task(space, given, machine, cache_of(options)).key.device);
  }

  const std::optional<Task>& source = answer.source;
  if (options.json) {
    print_json({{"config", config_json(space, answer.config)},
                {"time_us", or_null(answer.time_us)},
                {"match", name(answer.match)},
                {"tuned_problem", source ? OrderedJson(source->label) : OrderedJson()},
                {"device", source ? OrderedJson(source->key.device) : OrderedJson()}});
    return kDone;
  }
  fmt::print("config  {}\nmatch   {}\n", space.format(answer.config), name(answer.match));
  if (source) {
    fmt::print("tuned   {} on {}, {} cache\n", source->label, source->key.device,
               source->key.cache);
  }
  if (answer.time_us) fmt::print("time    {:.2f} us\n", *answer.time_us);
  return kDone;
}

int report_command(const Options& options) {
  const bool json = options.json || options.format == "json";
  const std::string report = render_report(Log::open_for_reading(options.db).summaries(),
                                           json ? ReportFormat::json : ReportFormat::text);
  if (options.output_file) refuse_the_log("-o", *options.output_file, options.db);
  write_result(options, report);
  return kDone;
}

}  // namespace warpfold::cli
