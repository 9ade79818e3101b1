#include "tuning/tuner.hpp"

#include <sys/utsname.h>
#include <tbb/parallel_for_each.h>
#include <tbb/parallel_pipeline.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "kernels/recipe.hpp"
#include "kernels/task.hpp"
#include "space/configs.hpp"
#include "tuning/finalists.hpp"
#include "tuning/transfer.hpp"
#include "tuning/workload/budget.hpp"

namespace warpfold {
namespace {

constexpr std::int64_t kNoLimit = std::numeric_limits<std::int64_t>::max();
constexpr Moment kNever = Moment::max();

std::int64_t trial_budget(const KernelSpace& space, const TuneSettings& settings) {
  const std::int64_t trials = settings.trials.value_or(
      settings.seconds || settings.strategy == "exhaustive" ? kNoLimit : kDefaultTrials);
  return trials >= count_configs(space) ? kNoLimit : shard_trials(trials, settings.shard);
}

std::string host_name() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

std::optional<double> floor_of(const Task& task, std::optional<double> copy_gbps) {
  if (!copy_gbps) return std::nullopt;
  return 1e-3 * static_cast<double>(task.bytes) / *copy_gbps;
}

}  // namespace

Tuner::Tuner(const TuningTask& tuning_task, TuneSettings settings, Progress progress)
    : tuning_task_(tuning_task),
      space_(tuning_task.space),
      settings_(std::move(settings)),
      progress_(std::move(progress)),
      default_(space_.default_config()),
      use_(make_use(space_)) {
  known_.space = outline_space(space_);
  for (const Space& stage : space_.stages()) stages_.emplace_back(stage, settings_.shard);
  if (settings_.strategy == "exhaustive" && !settings_.trials && !settings_.seconds) {
    require_listed(space_, "give --trials or --seconds");
  }
  resume();
  divide_budget();
}

Log Tuner::open_log_to_read() const {
  return Log::open_for_reading(settings_.log, tuning_task_.processes.worker.stop);
}

Log Tuner::open_log_to_write() const {
  return Log::open_for_writing(settings_.log, tuning_task_.processes.worker.stop);
}

void Tuner::resume() {
  if (std::error_code error; !std::filesystem::exists(settings_.log, error)) return;
  Log log = open_log_to_write();
  task_id_ = log.find_task(tuning_task_.task.key);
  if (!task_id_) return;
  record_operator(log);
  std::vector<Trial> trials = log.trials(*task_id_);
  const TaskSummary summary = log.summary(*task_id_);
  status_.floor_us = floor_of(summary.task, summary.copy_gbps);
  std::ranges::copy_if(trials, std::back_inserter(in_doubt_), &Trial::in_doubt);
  std::erase_if(trials, std::mem_fn(&Trial::in_doubt));
  if (summary.best && !std::exchange(in_doubt_, {}).empty()) log.forget_doubtful(*task_id_);
  adopt(trials);
  if (!default_is_due_) adopt(std::exchange(in_doubt_, {}));

  // A logged best is the incumbent only if it has been through a final.
  const std::int64_t unjudged = log.trials_since_final(*task_id_);
  if (summary.best && unjudged < std::ssize(trials)) incumbent_ = summary.best->config;
  status_.final_is_due = unjudged > 0 && choose_finalists(trials, incumbent_).size() > 1;
  was_noisy_ = summary.noisy;
  final_only_for_noise_ = was_noisy_ && !status_.final_is_due;
  status_.final_is_due |= was_noisy_;
}

void Tuner::record_operator(Log& log) {
  log.set_recipe(*task_id_, make_recipe(space_), known_.space);
  use_.task = *task_id_;
  log.add_use(use_);
}

void Tuner::share_with(const KernelSpace& space) {
  if (!use_.scalars.empty()) return;
  use_ = make_use(space);
  if (!task_id_ || use_.scalars.empty()) return;
  Log log = open_log_to_write();
  record_operator(log);
}

void Tuner::adopt(const std::vector<Trial>& trials) {
  for (const Trial& trial : trials) {
    const Config config = parse_logged(space_, trial.config);
    if (!is_in_shard(config)) continue;
    learn(config, trial);
    ++reused_;
  }
}

// Other shards may write to the same log.
bool Tuner::is_in_shard(const Config& config) const {
  for (std::size_t s = 0; s < stages_.size() && settings_.shard.count > 1; ++s) {
    if (!stages_[s].owns(config[s])) return false;
  }
  return true;
}

// Divides the trial budget among the stages. Each trial goes to the stage that has had the fewest,
// among those with untried configs.
void Tuner::divide_budget() {
  const std::int64_t budget = trial_budget(space_, settings_);
  total_ = reused_;
  default_is_due_ = default_is_due_ && total_ < budget;
  if (default_is_due_) ++total_;
  std::vector<std::int64_t> counts;
  for (std::size_t s = 0; s < stages_.size(); ++s) {
    counts.push_back(std::ssize(stages_[s].tried()) + (stages_[s].has_tried(default_[s]) ? 0 : 1));
    stages_[s].quota = 0;
  }
  for (; total_ < budget; ++total_) {
    std::optional<std::size_t> next;
    for (std::size_t s = 0; s < counts.size(); ++s) {
      if (counts[s] >= stages_[s].most_trials()) continue;
      if (!next || counts[s] < counts[*next]) next = s;
    }
    if (!next) break;
    ++counts[*next];
    ++stages_[*next].quota;
  }
}

// Starts the worker, and then opens the log, so that a problem that is too large fails before
// anything is written. The log stays open only during a step, since a workload may have more
// searches than a process may have open files.
Log Tuner::begin(DeviceGroup& group) {
  std::optional<double> copy_gbps;
  if (!run_ || !group.has_worker(tuning_task_)) {
    const Moment start = now();
    group.with_worker(tuning_task_, [&](Worker& worker) { copy_gbps = worker.start(); });
    status_.setup = now() - start;
  }
  Log log = open_log_to_write();
  if (run_) return log;
  task_id_ = log.add_task(tuning_task_.task);
  record_operator(log);
  run_ = log.add_run(*task_id_, {host_name(), tuning_task_.device.driver, settings_.strategy,
                                 settings_.seed, copy_gbps});
  status_.floor_us = floor_of(tuning_task_.task, copy_gbps);
  return log;
}

void Tuner::run_default(DeviceGroup& group) {
  if (!default_is_due_) return;
  // Compile first, so that a missing toolchain leaves no log behind.
  const Entry entry{default_, group.compilers().compile(space_, default_)};
  Log log = begin(group);
  const Moment start = now();
  const Trial trial = measure(group, entry);
  // With several GPUs, the time may include starting another worker.
  if (group.cards() == 1) status_.per_trial = now() - start + Seconds(1e-3 * trial.compile_ms);
  if (!in_doubt_.empty() && trial.outcome.status != Status::correct) {
    adopt(std::exchange(in_doubt_, {}));
    divide_budget();
    if (!default_is_due_) return;
  }
  if (!std::exchange(in_doubt_, {}).empty()) log.forget_doubtful(*task_id_);
  record(log, default_, trial);
}

// The stage with the smallest quota goes first, so that the time it leaves over goes to the others.
void Tuner::search(DeviceGroup& group, std::optional<Limit> limit) {
  std::vector<std::size_t> order(stages_.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](std::size_t s) { return stages_[s].quota == 0; });
  if (order.empty()) return;
  std::ranges::sort(order, {}, [&](std::size_t s) { return std::pair(stages_[s].quota, s); });

  Log log = begin(group);
  const Moment start = now();
  const std::int64_t before = measured_;
  const Moment deadline = limit ? limit->deadline : kNever;
  const Moment end = limit ? std::min(start + limit->length, deadline) : kNever;
  for (std::size_t i = 0; i < order.size(); ++i) {
    const Seconds share = (end - now()) / static_cast<double>(order.size() - i);
    const Moment last_proposal = limit ? now() + share : kNever;
    do {
      search_round(group, log, order[i], last_proposal, deadline);
    } while (stages_[order[i]].quota > 0 && now() < last_proposal);
  }
  status_.per_trial = (now() - start) / std::max<double>(measured_ - before, 1);
}

// Searches one stage. Stage times add up, so the other stages stay at their best configs so far.
//
// On a CPU, compiling would disturb the timing, so one batch is in flight at a time, and all of it
// is compiled before any is timed. On a GPU, candidates stream through the pipeline one by one.
void Tuner::search_round(DeviceGroup& group, Log& log, std::size_t stage, Moment last_proposal,
                         Moment deadline) {
  using Batch = std::vector<Entry>;
  StageRecord& known = stages_[stage];
  const Config base = best_;
  const std::vector<KnobValues> choices = known.choices();
  const auto row_of = [&](const KnobValues& schedule) {
    return static_cast<ConfigId>(std::ranges::lower_bound(choices, schedule) - choices.begin());
  };
  const ConfigTable table = make_table(space_.stages()[stage], choices);
  const std::unique_ptr<Strategy> strategy = find_strategy(settings_.strategy)(
      table, {.seed = settings_.seed,
              .trials = std::ssize(known.tried()) + known.quota,
              .may_stop = !settings_.trials && !settings_.seconds,
              .priors = priors_from_log(log, tuning_task_.task, space_, stage, table)});
  for (const KnobValues& each : known.tried()) strategy->observe(row_of(each), known.outcome(each));

  CompilerPool& compilers = group.compilers();
  const bool on_host = tuning_task_.device.is_cpu;
  const int threads = group.jobs() + group.cards();
  const std::int64_t batch_size = on_host ? std::max(group.jobs(), 4) : 1;
  const std::int64_t quota = known.trials_per_round();
  std::int64_t proposed = 0;
  bool strategy_is_done = false;
  const auto propose = [&](tbb::flow_control& flow) {
    const std::scoped_lock lock(mutex_);
    Batch batch;
    if (proposed < quota && now() < (proposed == 0 ? deadline : last_proposal)) {
      for (const ConfigId row : strategy->propose(std::min(batch_size, quota - proposed))) {
        batch.push_back({base});
        batch.back().config[stage] = choices[row];
      }
      strategy_is_done = batch.empty();
    }
    proposed += std::ssize(batch);
    if (batch.empty()) flow.stop();
    return batch;
  };
  const auto compile = [&](Batch batch) {
    tbb::parallel_for_each(
        batch, [&](Entry& entry) { entry.compiled = compilers.compile(space_, entry.config); });
    return batch;
  };
  const auto run = [&](const Batch& batch) {
    for (const Entry& entry : batch) {
      if (now() > deadline) return;
      const Trial trial = measure(group, entry);
      const std::scoped_lock lock(mutex_);
      --known.quota;
      record(log, entry.config, trial);
      strategy->observe(row_of(entry.config[stage]), trial.outcome);
    }
  };
  with_threads(threads, [&] {
    using Mode = tbb::filter_mode;
    tbb::parallel_pipeline(
        on_host ? 1 : threads,
        tbb::make_filter<void, Batch>(Mode::serial_in_order, propose) &
            tbb::make_filter<Batch, Batch>(Mode::parallel, compile) &
            tbb::make_filter<Batch, void>(
                group.cards() > 1 ? Mode::parallel : Mode::serial_out_of_order, run));
  });
  if (strategy_is_done) known.quota = 0;
}

void Tuner::with_worker(DeviceGroup& group,
                        const std::function<void(Worker&, const GetCanaries&)>& use) {
  const GetCanaries get_canaries = [&] { return canaries_.compile(group.compilers(), space_); };
  std::string noise;
  std::vector<std::string> unproved;
  group.with_worker(tuning_task_, [&](Worker& worker) {
    use(worker, get_canaries);
    noise = worker.noise();
    unproved = worker.unproved();
  });
  const std::scoped_lock lock(mutex_);
  if (!unproved.empty()) status_.unproved = std::move(unproved);
  if (noise.empty() || !status_.noise.empty()) return;
  // The whole run is marked, since noise is detected only after it has lasted a while.
  open_log_to_write().mark_noisy(*run_);
  status_.noise = noise;
}

Trial Tuner::measure(DeviceGroup& group, const Entry& entry) {
  const Compiled& compiled = entry.compiled;
  Measurement measurement{compiled.failure};
  bool in_doubt = canaries_.empty();
  if (!compiled.candidate) {
    canaries_.compile(group.compilers(), space_);  // It throws if the compiler is to blame.
  } else {
    std::unique_lock lock(mutex_);
    if (const auto same_code = by_code_.find(compiled.code); same_code != by_code_.end()) {
      measurement = {same_code->second.outcome, same_code->second.resources};
      in_doubt |= same_code->second.in_doubt;
    } else {
      const std::optional<double> best_us = status_.best_us;
      lock.unlock();
      with_worker(group, [&](Worker& worker, const GetCanaries& get_canaries) {
        measurement = worker.measure(*compiled.candidate, best_us, get_canaries);
      });
    }
  }
  // Without canaries, a failure may be the machine's fault. A wrong result always counts against
  // the candidate.
  const Status status = measurement.outcome.status;
  in_doubt &= status != Status::correct && status != Status::correctness;
  return {.config = space_.format(entry.config),
          .code = compiled.code,
          .outcome = measurement.outcome,
          .resources = measurement.resources,
          .compile_ms = compiled.milliseconds,
          .is_default = entry.config == default_,
          .in_doubt = in_doubt};
}

void Tuner::record(Log& log, const Config& config, const Trial& trial) {
  log.add_trial(*run_, trial);
  const bool improved = learn(config, trial);
  ++measured_;
  final_only_for_noise_ = false;
  status_.final_is_due = reused_ + measured_ > 1;
  const bool only_timed = settings_.seconds && trial_budget(space_, settings_) == kNoLimit;
  progress_({trial, config, reused_ + measured_, only_timed ? std::nullopt : std::optional(total_),
             status_.best_us, improved, status_.noise});
}

// Returns whether the trial is the fastest so far.
bool Tuner::learn(const Config& config, const Trial& trial) {
  const std::optional<double> time_us = trial.outcome.time_us;
  // A logged config may no longer be in the space, if the operator's [space] was edited.
  for (std::size_t s = 0; s < stages_.size(); ++s) stages_[s].learn(config[s], trial.outcome);
  if (config == default_) {
    default_is_due_ = false;
    status_.default_us = time_us;
    known_.default_trial = trial;
  }
  by_code_.try_emplace(trial.code, trial);
  if (!space_.refusal(config)) canaries_.add(config, trial);
  const bool improved = time_us && (!status_.best_us || *time_us < *status_.best_us);
  if (improved) status_.best_us = time_us;
  if (improved) known_.best = trial;
  if (improved && !space_.refusal(config)) best_ = config;
  if (status_.best_us) history_.push_back(*status_.best_us);
  return improved;
}

Tuner::SearchStatus Tuner::status() const {
  SearchStatus status = status_;
  status.is_noisy = !status.noise.empty() || (was_noisy_ && finalists_.empty());
  status.trials = reused_ + measured_;
  status.recent_gain = recent_gain(history_);
  status.can_search =
      std::ranges::any_of(stages_, [](const StageRecord& stage) { return stage.quota > 0; });
  // A shard runs no final. That is left for the merged log, which has all shards' trials.
  status.final_is_due = status.final_is_due && settings_.shard.count == 1;
  return status;
}

TaskSummary Tuner::summary() const {
  TaskSummary summary = known_;
  try {
    if (task_id_) summary = open_log_to_read().summary(*task_id_);
  } catch (const Interrupted&) {
    summary.id = *task_id_;
  }
  if (!finalists_.empty()) {
    summary.best = finalists_.front();
    summary.noisy = !status_.noise.empty();
  }
  for (const Trial& finalist : finalists_) {
    if (finalist.is_default && finalist.outcome.time_us) summary.default_trial = finalist;
  }
  return summary;
}

}  // namespace warpfold
