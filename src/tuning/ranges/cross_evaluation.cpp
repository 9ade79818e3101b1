#include "tuning/ranges/cross_evaluation.hpp"

#include <tbb/parallel_for_each.h>

#include <algorithm>
#include <cmath>
#include <map>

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

}  // namespace

CrossEvaluation::CrossEvaluation(const Job& job, std::vector<TaskSummary> summaries)
    : job_(job),
      summaries_(std::move(summaries)),
      noisy_(std::ranges::any_of(summaries_, &TaskSummary::noisy)) {}

void CrossEvaluation::run(std::size_t point, const TuningTask& at, DeviceGroup& group) {
  if (const std::scoped_lock lock(gathering_); kernels_.empty()) gather_kernels(group);
  Canaries canaries;
  for (const auto& trial : {summaries_[point].default_trial, summaries_[point].best}) {
    if (trial) canaries.add(parse_logged(at.space, trial->config), *trial);
  }
  const GetCanaries get_canaries = [&] { return canaries.compile(group.compilers(), at.space); };
  group.with_worker(at, [&](Worker& worker) {
    time_kernels(point, worker, get_canaries);
    if (!worker.noise().empty()) noisy_ = true;
  });
}

// Compiles each point's winner, and also the largest point's default. A default does not keep its
// row between sweeps, so it can run rows of any length.
void CrossEvaluation::gather_kernels(DeviceGroup& group) {
  const std::size_t points = summaries_.size();
  std::vector<Kernel> kernels;
  for (std::size_t p = 0; p < points; ++p) kernels.push_back({p, summaries_[p].best->config});
  const std::optional<Trial>& untuned = summaries_.back().default_trial;
  if (untuned && untuned->outcome.time_us && untuned->config != kernels.back().config)
    kernels.push_back({points - 1, untuned->config});

  with_threads(group.jobs(), [&] {
    tbb::parallel_for_each(kernels, [&](Kernel& kernel) {
      const TuningTask& home = job_.points[kernel.home];
      Compiled compiled =
          group.compilers().compile(home.space, parse_logged(home.space, kernel.config));
      kernel.candidate = std::move(compiled.candidate);
      kernel.code = compiled.code;
      kernel.times.assign(points, kCannotServe);
      kernel.outcomes.resize(points);
    });
  });
  // Points that differ only in dynamic sizes often end with the very same kernel.
  std::set<std::pair<std::string, Extents>> seen;
  std::erase_if(kernels, [&](const Kernel& kernel) {
    if (!kernel.candidate) return true;
    Extents limits;
    for (const Guard::Size& size : kernel.candidate->plan.guard.sizes) limits.push_back(size.most);
    return !seen.emplace(kernel.candidate->binary.bytes, limits).second;
  });
  kernels_ = std::move(kernels);
}

void CrossEvaluation::time_kernels(std::size_t point, Worker& worker,
                                   const GetCanaries& get_canaries) {
  const Problem& problem = job_.points[point].space.problem();
  const auto time_of = [&](Kernel* kernel) -> double& { return kernel->times[point]; };
  std::vector<Kernel*> timed;
  double fastest = *summaries_[point].best->outcome.time_us;
  for (Kernel& kernel : kernels_) {
    if (kernel.candidate->plan.refusal(problem)) continue;
    const Outcome outcome = worker.measure(*kernel.candidate, fastest, get_canaries).outcome;
    kernel.outcomes[point] = outcome;
    if (!outcome.time_us) continue;
    time_of(timed.emplace_back(&kernel)) = *outcome.time_us;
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
  if (contenders.size() < 2) return;
  const std::vector<Outcome> outcomes = worker.time_interleaved(contenders, get_canaries);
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

std::vector<std::vector<double>> CrossEvaluation::losses(const std::vector<double>& best) const {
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

RangeResult CrossEvaluation::finish(const TuneSettings& settings,
                                    const std::function<void(std::string_view)>& note) {
  Log log = Log::open_for_writing(settings.log, job_.points[0].processes.worker.stop);
  std::string last_fault;
  std::erase_if(kernels_, [&](const Kernel& kernel) {
    const auto failed = [](const Outcome& outcome) { return outcome.status != Status::correct; };
    const auto fault = std::ranges::find_if(kernel.outcomes, failed);
    if (fault == kernel.outcomes.end()) return false;
    if (const Outcome& at_home = kernel.outcomes[kernel.home]; failed(at_home)) {
      log.overturn(summaries_[kernel.home].id, kernel.code, at_home);
    }
    note(last_fault =
             fmt::format("{} is dropped, as it failed on {}: {}", kernel.config,
                         summaries_[fault - kernel.outcomes.begin()].task.label, fault->message));
    return true;
  });
  std::vector<double> best(summaries_.size(), kCannotServe);
  for (const Kernel& kernel : kernels_)
    std::ranges::transform(best, kernel.times, best.begin(), std::ranges::min);

  const std::vector<std::vector<double>> loss = losses(best);
  const std::vector<std::size_t> kept =
      choose_kernels(loss, settings.kernels.value_or(kDefaultKernels));
  if (kept.empty()) {
    fail<NoResult>("no kernel was right over all of {}{}{}", *job_.range,
                   last_fault.empty() ? "" : "; ", last_fault);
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
  }
  log.add_kernel_set(kernel_set);
  RangeResult range_result = read_kernel_set(kernel_set, summaries_);
  for (std::size_t p = 0; p < best.size(); ++p) range_result.points[p].best_us = best[p];
  return range_result;
}

std::optional<KernelSet> find_kernel_set(const Log& log, const std::string& meaning,
                                         const std::string& range, const std::set<TaskId>& points) {
  for (KernelSet& kernel_set : log.kernel_sets(meaning)) {
    std::set<TaskId> own;
    for (const KernelSet::Timing& timing : kernel_set.timings) own.insert(timing.point);
    if (kernel_set.label == range && own == points) return std::move(kernel_set);
  }
  return std::nullopt;
}

std::size_t count_kernels(const KernelSet& kernel_set) {
  std::set<std::pair<TaskId, std::string>> kernels;
  for (const KernelSet::Timing& timing : kernel_set.timings)
    kernels.emplace(timing.home, timing.config);
  return kernels.size();
}

RangeResult read_kernel_set(const KernelSet& kernel_set,
                            const std::vector<TaskSummary>& summaries) {
  const auto position = [&](TaskId task) {
    return std::ranges::find(summaries, task, &TaskSummary::id) - summaries.begin();
  };
  std::map<std::pair<std::size_t, std::string>, std::size_t> numbers;  // By home and config.
  for (const KernelSet::Timing& timing : kernel_set.timings)
    numbers[{position(timing.home), timing.config}];
  RangeResult range_result{.noisy = kernel_set.noisy};
  for (auto& [kernel, number] : numbers) {
    number = range_result.kernels.size();
    range_result.kernels.push_back({kernel.second, summaries[kernel.first].task.label});
  }
  for (const TaskSummary& summary : summaries) {
    range_result.points.push_back({.summary = summary, .best_us = kCannotServe});
  }
  for (const KernelSet::Timing& timing : kernel_set.timings) {
    RangeResult::Point& point = range_result.points[position(timing.point)];
    point.best_us = std::min(point.best_us, timing.time_us);
    if (timing.rank > 0) continue;
    point.kernel = numbers.at({position(timing.home), timing.config});
    point.time_us = timing.time_us;
    // If the default itself serves the point, use one time for both, or noise would show as a gain.
    if (const std::optional<Trial>& untuned = point.summary.default_trial) {
      point.default_us =
          untuned->config == timing.config ? timing.time_us : untuned->outcome.time_us;
    }
  }
  return range_result;
}

}  // namespace warpfold
