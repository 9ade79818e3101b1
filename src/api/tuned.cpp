#include "api/tuned.hpp"

#include "api/boundary.hpp"
#include "api/varying_knobs.hpp"
#include "report/figures.hpp"
#include "report/report.hpp"
#include "space/configs.hpp"

namespace warpfold {
namespace {

using tuning::Tuned;

std::int64_t count_failed(const TaskSummary& summary) {
  return trial_count(summary) - summary.counts[static_cast<std::size_t>(Status::correct)];
}

std::string compare_varying_knobs(const KernelSpace& space, TaskSummary summary) {
  const VaryingKnobs knobs(space);
  summary.space.constants.clear();  // VaryingKnobs keeps them where --config would need them.
  for (std::optional<Trial>* trial : {&summary.default_trial, &summary.best}) {
    if (!*trial) continue;
    std::string& config = (*trial)->config;
    const tuning::Config varying = knobs.of(public_config(space, parse_logged(space, config)));
    config = varying.empty() ? "the only config" : tuning::to_string(varying);
  }
  return render_comparison(summary);
}

// A kernel is shortened in the space of the sample shape that it was compiled for.
void fill_varying_knobs(Tuned::Kernel& kernel, const Job& job) {
  kernel.varying = kernel.config;
  for (const auto& point : job.points) {
    if (point.space.problem().label != kernel.compiled_for) continue;
    kernel.varying = VaryingKnobs(point.space).of(kernel.config);
  }
}

void fill_exact(Tuned& tuned, const KernelSpace& space, const TaskSummary& summary) {
  tuned.config = public_config(space, parse_logged(space, summary.best->config));
  tuned.time_us = time_of(summary.best);
  tuned.default_time_us = time_of(summary.default_trial);
  tuned.copy_gbps = summary.copy_gbps;
  tuned.bytes = summary.task.bytes;
  tuned.comparison = compare_varying_knobs(space, summary);
  if (const UserKernel* kernel = space.provider().user_kernel()) {
    tuned.reference = kernel->reference;
    tuned.comparison += fmt::format("checked  against {}\n", kernel->reference);
  }
}

void fill_range(Tuned& tuned, const RangeResult& range_result, bool has_ranges) {
  for (const auto& [config, home] : range_result.kernels) {
    tuned.kernels.push_back({public_config(config), home});
  }
  for (const auto& [label, kernel, speedup] : range_result.regions) {
    tuned.regions.push_back({label, kernel, speedup});
  }
  for (const auto& [summary, kernel, time_us, best_us, default_us] : range_result.points) {
    tuned.points.push_back({summary.task.label, kernel, time_us, best_us, default_us});
    tuned.failed += count_failed(summary);
    if (has_ranges) continue;
    tuned.config = tuned.kernels[kernel].config;
    tuned.time_us = time_us;
    tuned.default_time_us = default_us;
    tuned.copy_gbps = summary.copy_gbps;
    tuned.bytes = summary.task.bytes;
  }
}

std::optional<tuning::Total> total_of(const Tuned& tuned) {
  const auto count = static_cast<double>(tuned.count);
  if (tuned.default_time_us) return {{count * *tuned.default_time_us, count * *tuned.time_us}};
  if (tuned.points.empty()) return std::nullopt;
  const double weight = count / static_cast<double>(tuned.points.size());
  tuning::Total total;
  for (const Tuned::Point& point : tuned.points) {
    if (!point.default_time_us) return std::nullopt;
    total.default_time_us += weight * *point.default_time_us;
    total.time_us += weight * point.time_us;
  }
  return total;
}

}  // namespace

void fill_tuned(Tuned& tuned, const Job& job, bool has_ranges, const TuneResult& result,
                const std::filesystem::path& log) {
  tuned.measured = result.measured;
  tuned.reused = result.reused;
  tuned.failed = count_failed(result.summary);
  tuned.interrupted = result.interrupted;
  tuned.noisy = result.noisy;
  tuned.failure = result.failure;
  if (!tuned.failure.empty()) return;
  if (job.range) {
    fill_range(tuned, result.range_result, has_ranges);
    for (Tuned::Kernel& kernel : tuned.kernels) fill_varying_knobs(kernel, job);
  } else if (result.summary.best) {
    fill_exact(tuned, job.points.front().space, result.summary);
  } else if (!result.interrupted) {
    tuned.failure = why_no_best(result.summary, log);
  }
  tuned.total = total_of(tuned);
}

}  // namespace warpfold
