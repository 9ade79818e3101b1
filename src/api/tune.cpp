// The API's tune and tune_all: turns the requested problems into jobs, and runs them.

#include <algorithm>

#include "api/boundary.hpp"
#include "api/outputs.hpp"
#include "api/own_budget.hpp"
#include "api/setup.hpp"
#include "api/shape_range.hpp"
#include "api/tune_events.hpp"
#include "api/tuned.hpp"
#include "api/work.hpp"
#include "base/error.hpp"
#include "formats/recording.hpp"
#include "search/strategy.hpp"
#include "tuning/ranges/sampling_plan.hpp"

namespace warpfold::tuning {
namespace {

using Clock = std::chrono::steady_clock;

bool is_exact(const Problem& problem) { return !has_ranges(problem) && !problem.batch_invariant; }

bool is_one_exact(const std::vector<Problem>& problems) {
  return problems.size() == 1 && is_exact(problems[0]);
}

void check_options(const std::vector<Problem>& problems, const TuneOptions& options,
                   const Setup& setup) {
  require_positive("--trials", options.trials);
  require_positive("--seconds", options.seconds);
  require_positive("--kernels", options.kernels);
  if (const auto [number, count] = options.shard; number < 1 || number > count) {
    fail("--shard {}/{} does not exist; shards are numbered from 1 to their count", number, count);
  }
  if (options.kernels && std::ranges::none_of(problems, has_ranges) && setup.on_note) {
    setup.on_note("--kernels has no effect, since no size is a range");
  }
  OutputGuard guard;
  for (const Problem& problem : problems) guard.protect(problem);
  guard.admit_log(setup.db);
  if (options.record.empty()) return;
  if (!is_one_exact(problems)) {
    fail(
        "--record takes the trials of one exact problem; drop it, or the ranges, lists, "
        "--workload and --batch-invariant");
  }
  check_output("--record", options.record, setup, problems[0]);
}

std::vector<std::size_t> own_problems(const std::vector<Problem>& problems, Shard shard) {
  if (is_one_exact(problems)) return {0};
  std::vector<int> costs;
  for (const Problem& problem : problems) costs.push_back(has_ranges(problem) ? kRangeCost : 1);
  return shard_problems(costs, {shard.number, shard.count});
}

void at_origin(const Problem& asked, const auto& work) try {
  work();
} catch (const warpfold::InputError& error) {
  if (asked.origin.empty()) throw;
  fail("{}: {}", asked.origin, error.what());
}

// Makes the jobs, so that an error in any problem shows before any is tuned.
class Preparation {
 public:
  Preparation(const TuneOptions& options, const Setup& setup, TuneEvents& events, bool alone)
      : options_(options), setup_(setup), events_(events), alone_(alone) {}

  void add(const Problem& asked) {
    require_positive("count", asked.count);
    events_.phase("reading the problems", true);
    Provider op = provider_of(asked);
    const auto note = [&](std::string_view text) { events_.note(text); };
    Job& job = jobs.emplace_back(Job{.count = static_cast<double>(asked.count)});
    Work work;
    if (is_exact(asked)) {
      work = read_work(std::move(op), asked, note);
    } else {
      if (op->user_kernel() != nullptr) {
        fail(
            "{} is your own kernel, so it takes no range and no --batch-invariant; tune a list of "
            "sizes, such as {{256,512}}x64",
            op->signature().name);
      }
      ShapeRange& shapes = ranges_.emplace_back(make_shape_range(op, asked));
      shapes.count = job.count;
      ranged_.emplace_back(jobs.size() - 1, &asked);
      job.range = shapes.label;
      if (!asked.batch_invariant) job.shapes = shapes;
      work = {std::move(op), least_problem(shapes)};
    }
    if (!machine_) {
      const std::string target = target_for(setup_, *work.op, !options_.dry_run);
      machine_ = options_.dry_run ? find_machine(target, setup_.device)
                                  : require_cards(target, setup_.device, options_.gpus);
    }
    subjects.push_back(subject_of(work.op, job.range.value_or(work.problem.label), *machine_));
    require_outputs(work.problem);
    if (options_.dry_run) {
      const KernelSpace checked(work.op, work.problem, machine_->target);
    } else if (!job.range) {
      const bool is_read_again = !alone_ && !work.given.empty();
      job.points.push_back(tuning_task(work.op, work.problem, std::move(work.given)));
      if (!is_read_again) return;
      job.points[0].given = [op = work.op, &asked] { return read_work(op, asked, {}).given; };
    }
  }

  void add_points(const TuneSettings& settings) {
    if (ranges_.empty()) return;
    events_.phase("choosing the sample shapes", true);
    const auto plans =
        plan_sample_shapes(ranges_, jobs.size() - ranges_.size(), *machine_, settings,
                           [&](std::string_view text) { events_.note(text); });
    for (std::size_t f = 0; f < plans.size(); ++f) {
      at_origin(*ranged_[f].second, [&] {
        for (const auto& point : plans[f]) {
          jobs[ranged_[f].first].points.push_back(tuning_task(ranges_[f].op, point, {}));
        }
      });
    }
  }

  std::vector<Job> jobs;
  std::vector<Subject> subjects;

 private:
  TuningTask tuning_task(const Provider& op, const warpfold::Problem& problem, GivenInputs given) {
    require_memory(problem, *machine_->device);
    op->validate(problem);
    KernelSpace space(op, problem, machine_->target);
    Processes processes = processes_for(setup_, *machine_, Runner::device, problem);
    for (Launcher& worker : processes.workers) {
      worker.on_long_wait = [&events = events_, label = worker.label] {
        events.note(fmt::format("waiting for {}, which another warpfold process has", label));
      };
    }
    return make_tuning_task(std::move(space), std::move(given), *machine_, std::move(processes),
                            cache_of(setup_));
  }

  const TuneOptions& options_;
  const Setup& setup_;
  TuneEvents& events_;
  const bool alone_;
  std::optional<Machine> machine_;
  std::vector<ShapeRange> ranges_;
  std::vector<std::pair<std::size_t, const Problem*>> ranged_;  // The job of each, and its problem.
};

}  // namespace

std::vector<Tuned> tune_all(const std::vector<Problem>& problems, const TuneOptions& options,
                            const Setup& setup) try {
  const Clock::time_point start = Clock::now();
  TuneSettings settings{.log = setup.db,
                        .cache = cache_of(setup),
                        .strategy = options.strategy.empty() ? strategies()[0] : options.strategy,
                        .seed = options.seed,
                        .trials = options.trials,
                        .seconds = std::optional<Seconds>(options.seconds),
                        .kernels = options.kernels};
  find_strategy(settings.strategy);
  check_options(problems, options, setup);
  if (is_one_exact(problems)) settings.shard = {options.shard.number, options.shard.count};

  const std::vector<std::size_t> own = own_problems(problems, options.shard);
  TuneEvents events(options, setup);
  Preparation work(options, setup, events, own.size() == 1);
  std::vector<Tuned> results;
  for (const std::size_t p : own) {
    at_origin(problems[p], [&] { work.add(problems[p]); });
    results.push_back({.subject = work.subjects.back(), .index = p, .count = problems[p].count});
  }
  if (options.dry_run) return results;
  take_own_budget(work.jobs, settings);
  // A script that merges the shards' logs need not know which had work.
  if (own.empty()) Log::open_for_writing(setup.db, setup.stop);
  work.add_points(settings);

  if (settings.seconds)
    *settings.seconds -= std::min<Seconds>(Clock::now() - start, *settings.seconds);
  const std::vector<TuneResult> found =
      tune_jobs(work.jobs, settings, events.listen(work.jobs, work.subjects));
  for (std::size_t j = 0; j < found.size(); ++j) {
    fill_tuned(results[j], work.jobs[j], has_ranges(problems[own[j]]), found[j], setup.db);
  }
  if (!options.record.empty() && results[0].config) {
    write_recording(
        options.record,
        record_trials(Log::open_for_reading(setup.db, setup.stop).trials(found[0].summary.id)));
  }
  return results;
} catch (...) {
  rethrow_as_public();
}

Tuned tune(const Problem& problem, const TuneOptions& options, const Setup& setup) {
  const std::vector<Tuned> results = tune_all({problem}, options, setup);
  if (results.empty()) throw NoResult("this problem is not divided, and the first shard has it");
  if (!results[0].failure.empty()) throw NoResult(results[0].failure);
  return results[0];
}

}  // namespace warpfold::tuning
