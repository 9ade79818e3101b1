#include "tuning/ranges/cross_evaluation.hpp"

#include <tbb/parallel_for_each.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/error.hpp"
#include "problem/distance.hpp"
#include "space/configs.hpp"
#include "tuning/canaries.hpp"
#include "tuning/ranges/choose_kernels.hpp"

namespace warpfold {
namespace {

// Kernels whose first time is within this ratio of the fastest are timed again, interleaved.
constexpr double kContenderRatio = 1.4;
constexpr std::size_t kMostContenders = 10;

// When time ran out, the loss that stands in for a timing that was not made.
constexpr double kUntimedLoss = 1;

}  // namespace

// The kernels are each point's winner, and also the largest point's default. A default does not
// keep its row between sweeps, so it can run rows of any length.
CrossEvaluation::CrossEvaluation(const Job& job, std::vector<TaskSummary> summaries,
                                 FallbackComparison* fallbacks)
    : job_(job),
      summaries_(std::move(summaries)),
      noisy_(std::ranges::any_of(summaries_, &TaskSummary::noisy)),
      fallbacks_(fallbacks),
      fallback_us_(summaries_.size()) {
  const std::size_t points = summaries_.size();
  const auto add = [&](std::size_t home, const Trial& trial) {
    Kernel& kernel = kernels_.emplace_back(home, trial.config);
    kernel.code = trial.code;
    kernel.times.assign(points, kCannotServe);
    kernel.times[home] = trial.outcome.time_us.value();
    kernel.outcomes.resize(points);
  };
  for (std::size_t p = 0; p < points; ++p) add(p, *summaries_[p].best);
  const std::optional<Trial>& untuned = summaries_.back().default_trial;
  if (untuned && untuned->outcome.time_us && untuned->config != kernels_.back().config)
    add(points - 1, *untuned);
}

void CrossEvaluation::run(std::size_t point, const TuningTask& at, DeviceGroup& group,
                          std::optional<Moment> deadline) {
  if (const std::scoped_lock lock(compiling_); !is_compiled_) compile_kernels(group);
  Canaries canaries;
  for (const auto& trial : {summaries_[point].default_trial, summaries_[point].best}) {
    if (trial) canaries.add(parse_logged(at.space, trial->config), *trial);
  }
  const GetCanaries get_canaries = [&] { return canaries.compile(group.compilers(), at.space); };
  // A lone point's final has already compared its kernels, and a new set-up can be slow.
  if (summaries_.size() > 1) {
    group.with_worker(at, [&](Worker& worker) {
      time_kernels(point, worker, get_canaries, deadline);
      if (!worker.noise().empty()) noisy_ = true;
    });
  }
  group.release(at);

  const auto fastest =
      std::ranges::min_element(kernels_, {}, [&](const Kernel& each) { return each.times[point]; });
  if (fallbacks_ != nullptr && fastest != kernels_.end() && fastest->times[point] != kCannotServe) {
    if (const auto speedup = fallbacks_->speedup_at(at, *fastest->candidate, group))
      fallback_us_[point] = *speedup * fastest->times[point];
  }
  ++finished_;
}

void CrossEvaluation::compile_kernels(DeviceGroup& group) {
  with_threads(group.jobs(), [&] {
    tbb::parallel_for_each(kernels_, [&](Kernel& kernel) {
      const TuningTask& home = job_.points[kernel.home];
      Compiled compiled =
          group.compilers().compile(home.space, parse_logged(home.space, kernel.config));
      kernel.candidate = std::move(compiled.candidate);
      kernel.code = compiled.code;
    });
  });
  // Points that differ only in dynamic sizes often end with the very same kernel.
  std::map<std::pair<std::string, Extents>, std::size_t> places;
  std::vector<Kernel> distinct;
  for (Kernel& kernel : kernels_) {
    if (!kernel.candidate) continue;
    Extents limits;
    for (const Guard::Size& size : kernel.candidate->plan.guard.sizes) limits.push_back(size.most);
    const auto [place, is_new] =
        places.try_emplace({kernel.candidate->binary.bytes, limits}, distinct.size());
    if (is_new) {
      distinct.push_back(std::move(kernel));
    } else {
      std::vector<double>& times = distinct[place->second].times;
      std::ranges::transform(times, kernel.times, times.begin(), std::ranges::min);
    }
  }
  kernels_ = std::move(distinct);
  is_compiled_ = true;
}

void CrossEvaluation::time_kernels(std::size_t point, Worker& worker,
                                   const GetCanaries& get_canaries,
                                   std::optional<Moment> deadline) {
  const Problem& problem = job_.points[point].space.problem();
  const auto time_of = [&](Kernel* kernel) -> double& { return kernel->times[point]; };
  std::vector<Kernel*> timed;
  double fastest = *summaries_[point].best->outcome.time_us;
  for (Kernel& kernel : kernels_) {
    if (kernel.candidate->plan.refusal(problem)) {
      time_of(&kernel) = kCannotServe;
      continue;
    }
    const Outcome outcome = worker.measure(*kernel.candidate, fastest, get_canaries).outcome;
    kernel.outcomes[point] = outcome;
    time_of(&kernel) = outcome.time_us.value_or(kCannotServe);
    if (!outcome.time_us) continue;
    timed.push_back(&kernel);
    fastest = std::min(fastest, *outcome.time_us);
  }
  std::ranges::sort(timed, {}, time_of);

  std::vector<Candidate> contenders;
  for (Kernel* kernel : timed) {
    if (contenders.size() < kMostContenders &&
        time_of(kernel) < kContenderRatio * time_of(timed.front())) {
      contenders.push_back(*kernel->candidate);
    }
  }
  if (contenders.size() < 2 || (deadline && now() > *deadline)) return;
  // Half of the time is left for the checks that follow, and for the fallback.
  const std::vector<Outcome> outcomes = worker.time_interleaved(
      contenders, get_canaries, deadline ? std::optional((*deadline - now()) / 2) : std::nullopt);
  for (std::size_t i = 0; i < outcomes.size(); ++i) timed[i]->outcomes[point] = outcomes[i];
  if (std::ranges::any_of(outcomes, [](const Outcome& outcome) { return !outcome.time_us; }))
    return;
  // If the machine has slowed since the first timing, the kernels that were not re-timed are scaled
  // to match, so that they do not move ahead.
  double drift = 0;
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    double& time = time_of(timed[i]);
    drift += std::log(*outcomes[i].time_us / time) / static_cast<double>(outcomes.size());
    time = *outcomes[i].time_us;
  }
  for (std::size_t i = outcomes.size(); i < timed.size(); ++i)
    time_of(timed[i]) *= std::exp(std::max(drift, 0.0));
}

// Groups the points that must use the same kernel. With batch invariance, those are the points that
// differ only in their batch. Otherwise only equal sizes are grouped.
std::vector<std::vector<std::size_t>> CrossEvaluation::tied_points() const {
  std::map<Extents, std::vector<std::size_t>> by_row;
  for (std::size_t p = 0; p < summaries_.size(); ++p) {
    const KernelSpace& space = job_.points[p].space;
    Extents sizes = summaries_[p].task.sizes;
    for (int i = 0; i < std::ssize(sizes) && space.problem().batch_invariant; ++i) {
      if (contains(batch_indices(space.signature()), i)) sizes[i] = 0;
    }
    by_row[sizes].push_back(p);
  }
  std::vector<std::vector<std::size_t>> groups;
  for (const auto& [sizes, points] : by_row) groups.push_back(points);
  return groups;
}

double CrossEvaluation::best_us(std::size_t point) const {
  double best = kCannotServe;
  for (const Kernel& kernel : kernels_) best = std::min(best, kernel.times[point]);
  return best;
}

std::vector<std::vector<double>> CrossEvaluation::losses() const {
  std::vector<double> best;
  for (std::size_t p = 0; p < summaries_.size(); ++p) best.push_back(best_us(p));
  const auto groups = tied_points();
  std::vector<std::vector<double>> all;
  for (const Kernel& kernel : kernels_) {
    std::vector<double>& own = all.emplace_back(best.size());
    for (const std::vector<std::size_t>& group : groups) {
      double total = 0;
      for (const std::size_t p : group)
        total +=
            kernel.times[p] == kCannotServe ? kCannotServe : std::log(kernel.times[p] / best[p]);
      for (const std::size_t p : group) own[p] = total / static_cast<double>(group.size());
    }
  }
  return all;
}

void CrossEvaluation::drop_failures(const TuneSettings& settings,
                                    const std::function<void(std::string_view)>& note) {
  Log log = Log::open_for_writing(settings.log, job_.points[0].processes.worker.stop);
  std::erase_if(kernels_, [&](const Kernel& kernel) {
    const auto failed = [](const Outcome& outcome) { return outcome.status != Status::correct; };
    const auto fault = std::ranges::find_if(kernel.outcomes, failed);
    if (fault == kernel.outcomes.end()) return false;
    if (const Outcome& at_home = kernel.outcomes[kernel.home]; failed(at_home)) {
      log.overturn(summaries_[kernel.home].id, kernel.code, at_home);
    }
    note(last_fault_ =
             fmt::format("{} is dropped, as it failed on {}: {}", kernel.config,
                         summaries_[fault - kernel.outcomes.begin()].task.label, fault->message));
    return true;
  });
}

KernelSet CrossEvaluation::finish(const TuneSettings& settings,
                                  const std::function<void(std::string_view)>& note) {
  drop_failures(settings, note);
  const std::vector<std::vector<double>> loss = losses();
  std::vector<std::vector<double>> assumed = loss;
  for (std::vector<double>& own : assumed) {
    if (!has_run_everywhere()) std::ranges::replace(own, kCannotServe, kUntimedLoss);
  }
  const std::vector<std::size_t> kept =
      choose_kernels(assumed, settings.kernels.value_or(kDefaultKernels));
  if (kept.empty()) {
    fail<NoResult>("no kernel was right over all of {}{}{}", *job_.range,
                   last_fault_.empty() ? "" : "; ", last_fault_);
  }
  KernelSet kernel_set{.label = *job_.range, .noisy = noisy_};
  for (std::size_t p = 0; p < summaries_.size(); ++p) {
    std::vector<std::size_t> order = kept;
    std::erase_if(order, [&](std::size_t k) { return loss[k][p] == kCannotServe; });
    std::ranges::sort(order, {}, [&](std::size_t k) { return std::pair(loss[k][p], k); });
    for (int rank = 0; const std::size_t k : order) {
      const Kernel& kernel = kernels_[k];
      kernel_set.timings.push_back(
          {summaries_[p].id, summaries_[kernel.home].id, kernel.config, kernel.times[p], rank++});
    }
    if (fallback_us_[p]) kernel_set.fallback_us[summaries_[p].id] = *fallback_us_[p];
  }
  return kernel_set;
}

}  // namespace warpfold
