#include "deploy/logged_kernels.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace warpfold {

std::vector<LoggedKernel> list_logged_kernels(const Log& log,
                                              const std::vector<TaskSummary>& tasks) {
  if (tasks.empty()) return {};
  std::map<TaskId, const TaskSummary*> by_id;
  for (const TaskSummary& summary : tasks) by_id[summary.id] = &summary;

  // No two kernel sets share a rank, nor do batch-invariant winners, so that the choice between
  // them cannot depend on the batch.
  std::vector<LoggedKernel> logged_kernels;
  std::set<TaskId> points;
  int next_rank = 0;
  std::vector<KernelSet> newest_first = log.kernel_sets(tasks.front().task.key.meaning);
  std::ranges::reverse(newest_first);
  for (const KernelSet& kernel_set : newest_first) {
    const int first_rank = next_rank;
    for (const auto& [point, home, config, time_us, rank] : kernel_set.timings) {
      if (!by_id.contains(point) || !by_id.contains(home)) continue;
      logged_kernels.push_back(
          {*by_id[point], *by_id[home], config, time_us, first_rank + rank, kernel_set.noisy});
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
