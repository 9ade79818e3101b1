#include "search/tune.hpp"

#include <sys/utsname.h>
#include <tbb/parallel_for.h>
#include <tbb/parallel_for_each.h>
#include <tbb/parallel_pipeline.h>

#include <algorithm>
#include <limits>
#include <map>
#include <mutex>
#include <set>

#include "base/error.hpp"
#include "search/final.hpp"
#include "search/lookup.hpp"
#include "search/strategy.hpp"

namespace warpfold {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::int64_t kNoLimit = std::numeric_limits<std::int64_t>::max();

// Of a budget in seconds, what is kept for the final.
constexpr double kFinalShare = 0.2;
constexpr Seconds kMostForFinal{2};

struct Entry {
  ConfigId config = 0;
  Compiled compiled;
};
using Batch = std::vector<Entry>;

std::int64_t trial_budget(const TuneSettings& settings) {
  if (settings.trials) return *settings.trials;
  return settings.seconds || settings.strategy == "exhaustive" ? kNoLimit : kDefaultTrials;
}

std::string host_name() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

class Tuner {
 public:
  Tuner(const Space& space, const Machine& machine, const Processes& processes,
        const TuneSettings& settings, const std::function<void(const TuneProgress&)>& progress)
      : space_(space),
        device_(machine.device.value()),
        jobs_(processes.jobs),
        settings_(settings),
        progress_(progress),
        task_(make_task(space, machine, settings.cache)),
        budget_(trial_budget(settings)),
        default_(space.default_config()),
        table_(make_table(space)),
        strategy_(find_strategy(settings.strategy)(table_, {settings.seed, budget_})),
        compilers_(processes.compiler, space, Runner::device, processes.jobs),
        worker_(processes.worker, space.stage().op, space.stage().problem,
                {settings.seed, settings.cache, processes.timeout}) {}

  TuneResult run() {
    resume();
    try {
      if (begun_ < budget_ && taken_.size() < table_.size()) {
        begin();
        search();
        hold_final();
      }
    } catch (const Interrupted&) {
      result_.interrupted = true;
    }
    result_.summary = task_id_ ? log_->summary(*task_id_) : TaskSummary{.task = task_};
    return result_;
  }

 private:
  void resume() {
    if (std::error_code error; !std::filesystem::exists(settings_.log, error)) return;
    log_ = Log::open_for_writing(settings_.log);
    task_id_ = log_->find_task(task_.key);
    if (!task_id_) return;
    if (const auto best = log_->summary(*task_id_).best) incumbent_ = best->config;
    for (const Trial& trial : log_->trials(*task_id_)) {
      // An edit of the operator's [space] may have left a logged config out.
      const std::optional<ConfigId> config = space_.find(parse_schedule(trial.config));
      if (config) taken_.insert(*config);
      learn(config, trial);
      ++result_.reused;
    }
    begun_ = result_.reused;
    total_ = std::min(budget_, begun_ + static_cast<std::int64_t>(table_.size() - taken_.size()));
  }

  // A missing toolchain or a problem too large shows here, before the log is written.
  void begin() {
    if (taken_.insert(default_).second) {
      opening_ = {{default_, compilers_.compile(space_.configs()[default_])}};
      ++begun_;
    }
    const std::optional<double> copy_gbps = worker_.start();
    if (!log_) log_ = Log::open_for_writing(settings_.log);
    task_id_ = log_->add_task(task_);
    run_ = log_->add_run(
        *task_id_, {host_name(), device_.driver, settings_.strategy, settings_.seed, copy_gbps});
  }

  // Compiling would disturb timing on the host's own cores, so there one batch is in flight, and is
  // all compiled before any of it is timed. For a GPU, single candidates stream through.
  void search() {
    const std::size_t batch_size = device_.is_cpu ? std::max(jobs_, 4) : 1;
    const std::size_t in_flight = device_.is_cpu ? 1 : jobs_ + 1;
    const auto propose = [&](tbb::flow_control& flow) {
      Batch batch = next_batch(batch_size);
      if (batch.empty()) flow.stop();
      return batch;
    };
    const auto compile = [&](Batch batch) {
      tbb::parallel_for_each(batch, [&](Entry& entry) {
        entry.compiled = compilers_.compile(space_.configs()[entry.config]);
      });
      return batch;
    };
    const auto measure = [&](const Batch& batch) {
      for (const Entry& entry : batch) {
        if (!out_of_time()) run_trial(entry);
      }
    };
    for (const Entry& entry : opening_) run_trial(entry);
    with_threads(jobs_ + 1, [&] {
      using Mode = tbb::filter_mode;
      tbb::parallel_pipeline(in_flight,
                             tbb::make_filter<void, Batch>(Mode::serial_in_order, propose) &
                                 tbb::make_filter<Batch, Batch>(Mode::parallel, compile) &
                                 tbb::make_filter<Batch, void>(Mode::serial_out_of_order, measure));
    });
  }

  bool out_of_time() const {
    const auto& seconds = settings_.seconds;
    return seconds &&
           Clock::now() - start_ > *seconds - std::min(*seconds * kFinalShare, kMostForFinal);
  }

  Batch next_batch(std::size_t size) {
    if (out_of_time() || begun_ >= budget_) return {};
    const std::scoped_lock lock(strategy_mutex_);
    Batch batch;
    for (const ConfigId config :
         strategy_->propose(std::min<std::size_t>(size, budget_ - begun_))) {
      batch.push_back({config});
    }
    begun_ += std::ssize(batch);
    return batch;
  }

  void run_trial(const Entry& entry) {
    const Compiled& compiled = entry.compiled;
    Trial trial{.config = format_config(space_.configs()[entry.config]),
                .code = compiled.code,
                .outcome = compiled.failure,
                .compile_ms = compiled.milliseconds,
                .is_default = entry.config == default_};
    if (compiled.candidate) {
      const auto twin = by_code_.find(compiled.code);
      const Measurement measurement =
          twin != by_code_.end() ? twin->second : worker_.measure(*compiled.candidate, best_us_);
      trial.outcome = measurement.outcome;
      trial.resources = measurement.resources;
    }
    log_->add_trial(run_, trial);
    const bool improved = learn(entry.config, trial);
    ++result_.measured;
    const bool only_timed = settings_.seconds && total_ == std::ssize(table_.ranking);
    progress_({trial, result_.reused + result_.measured,
               only_timed ? std::nullopt : std::optional(total_), best_us_, improved});
  }

  // Gives whether the trial is the fastest so far.
  bool learn(std::optional<ConfigId> config, const Trial& trial) {
    if (config) {
      const std::scoped_lock lock(strategy_mutex_);
      strategy_->observe(*config, trial.outcome);
    }
    by_code_.try_emplace(trial.code, trial.outcome, trial.resources);
    const std::optional<double> time_us = trial.outcome.time_us;
    const bool improved = time_us && (!best_us_ || *time_us < *best_us_);
    if (improved) best_us_ = time_us;
    return improved;
  }

  void hold_final() {
    std::vector<Trial> finalists = choose_finalists(log_->trials(*task_id_), incumbent_);
    if (finalists.size() < 2) return;
    std::vector<Compiled> compiled(finalists.size());
    with_threads(jobs_, [&] {
      tbb::parallel_for(std::size_t{0}, finalists.size(), [&](std::size_t i) {
        compiled[i] = compilers_.compile(parse_schedule(finalists[i].config));
      });
    });
    std::vector<Candidate> candidates;
    for (Compiled& each : compiled) {
      if (!each.candidate) return call_off_final(each.failure);
      candidates.push_back(std::move(*each.candidate));
    }

    const std::vector<Outcome> outcomes = worker_.time_in_turns(candidates);
    std::vector<Retiming> retimings;
    for (std::size_t i = 0; i < finalists.size(); ++i) {
      const Outcome& outcome = finalists[i].outcome = outcomes[i];
      if (!outcome.time_us) continue;
      retimings.push_back({finalists[i].config, *outcome.time_us, outcome.spread_us});
    }
    const std::optional<std::size_t> winner = choose_winner(finalists);
    if (!winner) return call_off_final(outcomes.front());
    log_->add_final(run_, retimings, finalists[*winner].config);
  }

  void call_off_final(const Outcome& cause) {
    result_.warning = "the fastest schedules could not be timed again: " + cause.message;
  }

  const Clock::time_point start_ = Clock::now();
  const Space& space_;
  const DeviceInfo& device_;
  const int jobs_;
  const TuneSettings& settings_;
  const std::function<void(const TuneProgress&)>& progress_;
  const Task task_;
  const std::int64_t budget_;
  const ConfigId default_;
  const ConfigTable table_;

  std::mutex strategy_mutex_;  // The pipeline's first and last stages run at once.
  std::unique_ptr<Strategy> strategy_;
  Compilers compilers_;
  Worker worker_;

  std::optional<Log> log_;
  std::optional<TaskId> task_id_;
  RunId run_ = 0;
  std::optional<std::string> incumbent_;
  std::set<ConfigId> taken_;  // Before the search: those in the log, and the default.
  Batch opening_;             // The default, unless the log has it.
  std::int64_t total_ = std::min(budget_, std::ssize(table_.ranking));

  std::int64_t begun_ = 0;  // The first stage's own; the rest are the last stage's.
  std::map<std::string, Measurement> by_code_;
  std::optional<double> best_us_;
  TuneResult result_;
};

}  // namespace

TuneResult tune(const Space& space, const Machine& machine, const Processes& processes,
                const TuneSettings& settings,
                const std::function<void(const TuneProgress&)>& progress) {
  const Problem& problem = space.stage().problem;
  if (std::ranges::none_of(problem.tensors, [](const BoundTensor& tensor) {
        return tensor.output && tensor.layout.elements() > 0;
      })) {
    fail("{} has no output elements, so there is nothing to time", problem.label);
  }
  return Tuner(space, machine, processes, settings, progress).run();
}

}  // namespace warpfold
