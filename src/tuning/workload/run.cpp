// Runs the steps that the scheduler picks on the machine's device groups, and gathers the results.

#include <fmt/format.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "base/error.hpp"
#include "tuning/ranges/kernel_set.hpp"
#include "tuning/tune.hpp"
#include "tuning/workload/budget.hpp"
#include "tuning/workload/range_closing.hpp"
#include "tuning/workload/scheduler.hpp"

namespace warpfold {
namespace {

using Phase = SearchState::Phase;

std::string name_of(const TuningTask& point) { return point.task.op + " " + point.task.label; }

// Runs a workload, with one thread for each device group, which asks the scheduler for step after
// step. One mutex guards all state, and a thread releases it only to wait or to do a step's work.
class WorkloadRun {
 public:
  WorkloadRun(const std::vector<Job>& jobs, const TuneSettings& settings,
              const TuneListener& listener)
      : settings_(settings), listener_(listener), first_(jobs.front().points.front()) {
    for (const Job& job : jobs) {
      JobState& state = states_.emplace_back(job);
      try {
        for (const TuningTask& point : job.points) {
          listener.phase("listing the schedules of " + name_of(point), true);
          state.searches.push_back(&search_for(point));
        }
        if (job.shapes)
          state.fallbacks = std::make_unique<FallbackComparison>(job, settings_.cache);
        if (job.range) state.kernel_set = logged_kernel_set(state);
      } catch (const NoResult& error) {
        give_up(state, error.what());
      }
    }
  }

  std::vector<TuneResult> run() {
    make_groups();
    {
      std::vector<std::jthread> others;
      for (std::size_t g = 1; g < groups_.size(); ++g) others.emplace_back([this, g] { serve(g); });
      serve(0);
    }
    if (error_) std::rethrow_exception(error_);

    std::vector<TuneResult> results;
    std::set<const SearchState*> counted;
    for (JobState& state : states_) {
      TuneResult& result = results.emplace_back(std::move(state.result));
      result.interrupted = !state.done;
      for (const SearchState* search : state.searches) {
        (counted.insert(search).second ? result.measured : result.reused) +=
            search->tuner.measured();
        result.reused += search->tuner.reused();
        result.noisy |= !search->tuner.status().noise.empty();
        if (!state.job.range) result.summary = search->tuner.summary();
      }
      result.noisy |= result.summary.noisy || result.range_result.noisy;
      if (result.noisy)
        warn_once("the timings are noisy; run the same tune again on a quiet machine");
    }
    return results;
  }

 private:
  // Finds or creates the search for a point of the job that was added last.
  SearchState& search_for(const TuningTask& point) {
    std::unique_ptr<SearchState>& search =
        searches_[{point.space.provider().file().source, point.task.key.problem}];
    if (!search) {
      TuneSettings own = settings_;
      if (states_.back().job.range && !own.seconds && !own.trials) {
        own.trials = kDefaultTrialsPerPoint;
      }
      search = std::make_unique<SearchState>(
          point, own, [this, &search, job = states_.size() - 1](TuneProgress progress) {
            report(job, *search, progress);
          });
    } else {
      search->tuner.share_with(point.space);
    }
    ++search->owners;
    return *search;
  }

  std::optional<KernelSet> logged_kernel_set(const JobState& state) const {
    std::set<TaskId> points;
    for (const SearchState* search : state.searches) {
      if (search->tuner.reused() == 0) return std::nullopt;
      points.insert(search->tuner.summary().id);
    }
    std::optional<KernelSet> kernel_set =
        find_kernel_set(Log::open_for_reading(settings_.log, first_.processes.worker.stop),
                        *state.job.range, points);
    const auto& asked = settings_.kernels;
    if (kernel_set && asked && std::cmp_not_equal(count_kernels(*kernel_set), *asked))
      return std::nullopt;
    return kernel_set;
  }

  // Makes one group for each GPU or, if there are fewer searches than GPUs, one for each search.
  void make_groups() {
    std::int64_t largest = 1;
    std::size_t searches = 0;
    for (const auto& [key, search] : searches_) {
      if (!search) continue;
      ++searches;
      largest = std::max(largest, host_bytes(search->tuning_task.space.problem(), first_.device));
    }
    cards_ = first_.processes.workers.size();
    if (const auto fit =
            static_cast<std::size_t>(list_devices(Api::cpu).front().memory_bytes / largest);
        fit > 0 && fit < cards_) {
      listener_.note(
          fmt::format("the host has memory for only {} of the {} GPUs' workers", fit, cards_));
      cards_ = fit;
    }
    std::vector<std::vector<std::size_t>> cards_by_group(
        std::clamp<std::size_t>(searches, 1, cards_));
    for (std::size_t card = 0; card < cards_; ++card)
      cards_by_group[card % cards_by_group.size()].push_back(card);
    const int jobs = std::max(1, first_.processes.jobs / static_cast<int>(cards_by_group.size()));
    for (const std::vector<std::size_t>& cards : cards_by_group) {
      groups_.push_back(std::make_unique<DeviceGroup>(
          cards, first_.processes.compiler, jobs, settings_,
          [this](std::size_t card, std::string_view why) { return give_up_card(card, why); }));
    }
    working_groups_ = groups_.size();
  }

  // A GPU may be in another user's exclusive use, or out of memory. The last one is never given up.
  bool give_up_card(std::size_t card, std::string_view why) {
    const std::scoped_lock lock(mutex_);
    if (cards_ == 1) return false;
    --cards_;
    listener_.note(
        fmt::format("going on without {}: {}", first_.processes.workers[card].label, why));
    return true;
  }

  void serve(std::size_t g) {
    std::unique_lock lock(mutex_);
    try {
      const std::atomic<bool>* const stop = first_.processes.worker.stop;
      while (!stopping_ && (stop == nullptr || !*stop)) {
        if (const std::optional<Step> step = next(*groups_[g])) {
          take(*step, *groups_[g], lock);
          changed_.notify_all();
        } else if (busy_ > 0) {
          changed_.wait(lock);
        } else {
          break;
        }
      }
    } catch (const DeviceGroupLost&) {
      --working_groups_;
    } catch (const Interrupted&) {
      stopping_ = true;
    } catch (...) {
      stopping_ = true;
      if (!error_) error_ = std::current_exception();
    }
    changed_.notify_all();
    lock.unlock();
    groups_[g].reset();
  }

  std::optional<Step> next(const DeviceGroup& group) const {
    const auto& seconds = settings_.seconds;
    if (!seconds) return next_in_order(states_);
    return next_by_gain(states_, {*seconds, start_ + *seconds, working_groups_}, group);
  }

  void take(const Step& step, DeviceGroup& group, std::unique_lock<std::mutex>& lock) {
    JobState& state = states_[step.job];
    SearchState& search = *state.searches[step.point];
    const bool cross_evaluating = step.kind == Step::Kind::cross_evaluation;
    if (cross_evaluating || search.phase == Phase::fresh)
      listener_.begin(step.job, step.point, cross_evaluating);
    search.status.final_is_due |= step.kind == Step::Kind::slice;
    // Repeating a noisy final is useless if this run is noisy too, and is not worth overrunning the
    // budget.
    if (has_warned_ || (settings_.seconds && now() > start_ + *settings_.seconds))
      search.tuner.keep_noisy_final();
    search.busy = true;
    const Moment start = now();
    const std::int64_t measured = search.tuner.measured();
    ++busy_;
    lock.unlock();
    std::string warning;
    std::exception_ptr error;
    bool is_final_skipped = false;
    try {
      warning = work(step, state, search, group);
    } catch (const OutOfTime&) {
      is_final_skipped = step.kind == Step::Kind::close && search.tuner.skip_final();
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    --busy_;
    search.busy = false;
    const bool seemed_proved = search.status.unproved.empty();
    search.status = search.tuner.status();

    try {
      if (error) std::rethrow_exception(error);
      if (seemed_proved && !search.status.unproved.empty()) {
        listener_.note(fmt::format(
            "rounding can move most of {} by more than its size, so the checks prove nothing of it",
            fmt::join(search.status.unproved, ", ")));
      }
      if (!warning.empty()) listener_.note(warning);
      warn_once(search.status.noise);
      if (is_final_skipped && !std::exchange(has_skipped_final_, true)) {
        listener_.note(
            "no time was left to time the fastest schedules again; to do so, run the same tune "
            "with more --seconds");
      }
      if (step.kind == Step::Kind::open && search.tuner.measured() > measured)
        foresee_overrun(now() - start);
      if (cross_evaluating) state.unevaluated.erase(step.point);
      if (step.kind == Step::Kind::regions) state.regions_are_due = false;
      const bool goes_on = step.kind == Step::Kind::open || step.kind == Step::Kind::slice;
      search.phase = goes_on ? Phase::open : Phase::closed;
    } catch (const DeviceLost&) {
      throw;  // The other problems would fare no better.
    } catch (const NoResult& failure) {
      search.failure = failure.what();
    }
    for (JobState& each : states_) {
      try {
        if (!each.done && std::ranges::count(each.searches, &search) > 0) advance(each);
      } catch (const NoResult& failure) {
        give_up(each, failure.what());
      }
    }
  }

  // Returns a warning, or an empty string. It runs without the lock.
  std::string work(const Step& step, JobState& state, SearchState& search, DeviceGroup& group) {
    using enum Step::Kind;
    const Step::Kind kind = step.kind;
    const std::string name = name_of(search.tuning_task);
    const auto begin = [&](const std::string& text) {
      if (now() > step.cutoff) throw OutOfTime();
      const std::scoped_lock lock(mutex_);
      listener_.phase(text, step.cutoff == Moment::max());
    };
    const auto deadline = step.limit ? std::optional(step.limit->deadline) : std::nullopt;
    group.set_cutoff(step.cutoff);
    std::string warning;
    if (kind == whole || kind == open) {
      begin("making the inputs and reference results of " + name);
      search.tuner.run_default(group);
    }
    if (kind == slice) begin("searching " + name);
    if (kind == whole || kind == slice) search.tuner.search(group, step.limit);
    if ((kind == whole || kind == close) && search.tuner.status().final_is_due) {
      begin("timing the fastest schedules of " + name + " again");
      warning = search.tuner.run_final(group, deadline);
    }
    if (kind == cross_evaluation) {
      begin("comparing the winners at " + name);
      state.cross_evaluation->run(step.point, search.tuning_task, group, deadline);
    }
    if (kind == regions) {
      state.fallbacks->measure(
          *state.kernel_set, state.summaries, state.is_new_set, group,
          deadline.value_or(Moment::max()), [&](std::size_t done, std::size_t total) {
            begin(fmt::format("comparing {} {} with the fallbacks, in region {} of {}",
                              search.tuning_task.task.op, *state.job.range, done + 1, total));
          });
      log_kernel_set(state, settings_);
    }
    if (kind == whole || (kind == close && !state.job.range)) group.release(search.tuning_task);
    return warning;
  }

  // Judges by the median, since the first default also starts the processes.
  void foresee_overrun(Seconds default_time) {
    default_times_.insert(std::ranges::upper_bound(default_times_, default_time), default_time);
    if (default_times_.size() < 2) return;
    const auto waiting = static_cast<std::size_t>(std::ranges::count_if(searches_, [](auto& each) {
      const std::unique_ptr<SearchState>& search = each.second;
      return search && search->phase == Phase::fresh && !search->busy && search->status.trials == 0;
    }));
    const Seconds time = default_times_[(default_times_.size() - 1) / 2] *
                         (static_cast<double>(waiting) / static_cast<double>(working_groups_));
    const Seconds budget = settings_.seconds.value();
    if (waiting > 1 && now() + time > start_ + budget + allowed_overrun(budget))
      listener_.overrun(waiting, time);
  }

  // Once all of a job's searches are closed, starts a range's next step or finishes the job.
  void advance(JobState& state) {
    for (const SearchState* search : state.searches) {
      if (!search->failure.empty()) throw NoResult(search->failure);
    }
    const auto is_closed = [](const SearchState* search) { return search->phase == Phase::closed; };
    if (!std::ranges::all_of(state.searches, is_closed)) return;
    if (state.job.range) {
      if (state.summaries.empty()) state.summaries = summaries_of(state);
      if (!advance_range(state, settings_, listener_.note)) return;
    }
    state.done = true;
    // Finals are logged only after the kernel set. So if the log shows no final due at a point,
    // that point's winner has been cross-evaluated.
    if (state.cross_evaluation && !state.is_new_set) return;
    for (SearchState* search : state.searches) {
      if (--search->owners == 0) search->tuner.record_final();
    }
  }

  std::vector<TaskSummary> summaries_of(const JobState& state) const {
    std::vector<TaskSummary> summaries;
    for (const SearchState* search : state.searches) {
      if (summaries.emplace_back(search->tuner.summary()).best) continue;
      fail<NoResult>("at {}, {}", search->tuning_task.task.label,
                     why_no_best(summaries.back(), settings_.log));
    }
    return summaries;
  }

  static void give_up(JobState& state, std::string why) {
    state.done = true;
    state.result.failure = std::move(why);
  }

  void warn_once(std::string_view noise) {
    if (!noise.empty() && !std::exchange(has_warned_, true)) listener_.note(noise);
  }

  void report(std::size_t job, SearchState& search, TuneProgress progress) {
    const std::scoped_lock lock(mutex_);
    if (stopping_) throw Interrupted();
    search.status.best_us = progress.best_us;
    if (progress.trial.is_default) search.status.default_us = progress.trial.outcome.time_us;
    for (const JobState& state : states_) {
      if (const auto default_us = model_time(state, &Tuner::SearchStatus::default_us)) {
        progress.model_default_us += *default_us;
        progress.model_best_us += model_time(state, &Tuner::SearchStatus::best_us).value();
      }
    }
    if (settings_.seconds)
      progress.left = std::max(start_ + *settings_.seconds - now(), Seconds(0));
    listener_.trial(job, search.tuning_task.space, progress);
    warn_once(progress.noise);
  }

  const Moment start_ = now();
  const TuneSettings& settings_;
  const TuneListener& listener_;
  const TuningTask& first_;  // For what all tasks have in common.
  // By the operator's source and the problem's key. Null if the space is empty.
  std::map<std::pair<std::string, std::string>, std::unique_ptr<SearchState>> searches_;
  std::deque<JobState> states_;
  std::vector<std::unique_ptr<DeviceGroup>> groups_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t cards_ = 0;  // The number of GPUs still in use.
  std::size_t working_groups_ = 0;
  int busy_ = 0;
  bool stopping_ = false;
  bool has_warned_ = false;
  bool has_skipped_final_ = false;
  std::vector<Seconds> default_times_;  // What each default has taken, in rising order.
  std::exception_ptr error_;
};

}  // namespace

std::vector<TuneResult> tune_jobs(const std::vector<Job>& jobs, const TuneSettings& settings,
                                  const TuneListener& listener) {
  if (jobs.empty()) return {};
  return WorkloadRun(jobs, settings, listener).run();
}

}  // namespace warpfold
