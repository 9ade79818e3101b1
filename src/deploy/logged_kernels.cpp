#include "deploy/logged_kernels.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace warpfold {
namespace {

std::optional<std::vector<SizeLimits>> where_faster(const KernelSet& kernel_set,
                                                    const KernelSet::Timing& timing,
                                                    const Task& point) {
  if (kernel_set.regions.empty()) return std::nullopt;
  std::vector<SizeLimits> limits;
  const auto fallback = kernel_set.fallback_us.find(timing.point);
  if (fallback != kernel_set.fallback_us.end() && timing.time_us < fallback->second)
    limits.push_back({point.sizes, point.sizes});
  for (const KernelSet::Region& region : kernel_set.regions) {
    if (region.point == timing.point && region.home == timing.home &&
        region.config == timing.config)
      limits.push_back({region.least, region.most});
  }
  return limits;
}

}  // namespace

std::vector<LoggedKernel> list_logged_kernels(const Log& log,
                                              const std::vector<TaskSummary>& tasks) {
  if (tasks.empty()) return {};
  std::map<TaskId, const TaskSummary*> by_id;
  std::vector<TaskId> ids;
  for (const TaskSummary& summary : tasks) by_id[ids.emplace_back(summary.id)] = &summary;

  // No two kernel sets share a rank, nor do batch-invariant winners, so that the choice between
  // them cannot depend on the batch.
  std::vector<LoggedKernel> logged_kernels;
  std::set<TaskId> points;
  int next_rank = 0;
  std::vector<KernelSet> newest_first = log.kernel_sets_at(ids);
  std::ranges::reverse(newest_first);
  for (const KernelSet& kernel_set : newest_first) {
    const int first_rank = next_rank;
    for (const KernelSet::Timing& timing : kernel_set.timings) {
      const auto& [point, home, config, time_us, rank] = timing;
      if (!by_id.contains(point) || !by_id.contains(home)) continue;
      logged_kernels.push_back({*by_id[point], *by_id[home], config, time_us, first_rank + rank,
                                kernel_set.noisy, true,
                                where_faster(kernel_set, timing, by_id[point]->task)});
      next_rank = std::max(next_rank, first_rank + rank + 1);
      points.insert(point);
    }
  }
  for (const TaskSummary& summary : tasks) {
    if (points.contains(summary.id) || !summary.best || !summary.best->outcome.time_us) continue;
    logged_kernels.push_back(
        {summary, summary, summary.best->config, *summary.best->outcome.time_us,
         summary.task.traits.batch_invariant ? next_rank++ : 0, summary.noisy});
  }
  return logged_kernels;
}

std::optional<Log> open_if_there(const std::filesystem::path& log) {
  if (std::error_code error; !std::filesystem::exists(log, error) && !error) return std::nullopt;
  return Log::open_for_reading(log);
}

}  // namespace warpfold
