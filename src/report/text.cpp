#include <fmt/format.h>

#include "report/figures.hpp"
#include "report/formats.hpp"
#include "report/report.hpp"

namespace warpfold {
namespace {

std::string schedule_line(std::string_view role, const TaskSummary& summary, const Trial& trial) {
  const Outcome& outcome = trial.outcome;
  if (outcome.status != Status::correct) {
    const std::string cause = outcome.message.substr(0, outcome.message.find('\n'));
    return fmt::format("{:<7}  {} failed ({}): {}\n", role, trial.config, name(outcome.status),
                       cause);
  }
  const auto speed = gbps(summary, trial);
  if (!speed) return fmt::format("{:<7}  {} was not timed\n", role, trial.config);
  std::string line =
      fmt::format("{:<7} {:>10.2f} us {:>8.1f} GB/s", role, *outcome.time_us, *speed);
  if (const auto share = share_of_copy(summary, trial)) {
    line += fmt::format(" {:>4.0f}% of copy", 100 * *share);
  }
  return fmt::format("{}  {}\n", line, trial.config);
}

std::string heading(const TaskSummary& summary) {
  const Task& task = summary.task;
  const TaskKey& key = task.key;
  return fmt::format("{} {} on {} ({}{}{}, {} units, {} cache, generator {})\n", task.op,
                     task.label, key.device, key.backend, task.arch.empty() ? "" : ":", task.arch,
                     key.units, key.cache, key.generator);
}

std::string trials_line(const TaskSummary& summary) {
  std::vector<std::string> failures;
  for_each_failure(summary, [&](std::string_view status, std::int64_t count) {
    failures.push_back(fmt::format("{} {}", count, status));
  });
  if (failures.empty()) return fmt::format("trials   {}, none failed\n", trial_count(summary));
  return fmt::format("trials   {}, failed: {}\n", trial_count(summary), fmt::join(failures, ", "));
}

}  // namespace

std::string render_comparison(const TaskSummary& task) {
  std::string text;
  if (task.default_trial) text += schedule_line("default", task, *task.default_trial);
  text += task.best ? schedule_line("best", task, *task.best)
                    : "best     none: no schedule was correct and timed\n";
  if (const auto times = gain(task)) text += fmt::format("gain     {:.2f}x\n", *times);
  if (task.copy_gbps) text += fmt::format("copy     {:.1f} GB/s, measured\n", *task.copy_gbps);
  return text;
}

std::string render_text(const std::vector<TaskSummary>& tasks) {
  if (tasks.empty()) return "The log has no tuned problems.\n";
  std::string text;
  for (const TaskSummary& task : tasks) {
    if (!text.empty()) text += '\n';
    text += heading(task) + render_comparison(task) + trials_line(task);
  }
  return text;
}

}  // namespace warpfold
