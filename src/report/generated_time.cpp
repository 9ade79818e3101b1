#include "kernels/task.hpp"
#include "report/figures.hpp"
#include "report/findings.hpp"

namespace warpfold::reports {

std::optional<double> Findings::generated_us(std::size_t task) const {
  const OperatorOutline* known = outline(task);
  if (known == nullptr || known->generated_meaning.empty()) return std::nullopt;
  const Task& own = tasks[task].task;
  std::optional<double> best;
  for (const TaskSummary& summary : tasks) {
    const TaskKey& key = summary.task.key;
    if (key.meaning != known->generated_meaning || !is_current(summary.task)) continue;
    // Indices that merge for a generated kernel give it another key, but the same label.
    if (key.problem != own.key.problem && summary.task.label != own.label) continue;
    if (key.device != own.key.device || key.units != own.key.units || key.cache != own.key.cache)
      continue;
    const std::optional<double> time_us = time_of(summary.best);
    if (time_us && (!best || *time_us < *best)) best = time_us;
  }
  return best;
}

}  // namespace warpfold::reports
