#include "tuning/transfer.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "kernels/task.hpp"
#include "problem/distance.hpp"
#include "search/prior.hpp"
#include "space/configs.hpp"

namespace warpfold {
namespace {

constexpr std::size_t kMostPriors = 4;
constexpr std::size_t kLeastPriorTrials = 5;  // The best of fewer says little.
// Some give no prior, such as those whose trials have another generator's knobs.
constexpr std::size_t kMostRelated = 64;

// Added to task_distance, and in its unit: doublings of a kept size.
constexpr double kOtherDeviceDistance = 4;
constexpr double kOtherMeaningDistance = 4;
constexpr double kOtherSettingDistance = 1;

// The nearest tasks that have enough trials, the nearest first.
std::vector<TaskId> related_tasks(const Log& log, const Task& wanted, IndexSet reduced) {
  const auto on_cpu = [](const TaskKey& key) { return key.backend == name(Backend::cpu); };
  const TaskKey& own = wanted.key;
  // The key breaks ties, since ids depend on the order in which logs were merged.
  std::map<std::pair<double, TaskKey>, TaskId> nearest;
  const auto consider = [&](TaskId id, const Task& task) {
    const TaskKey& key = task.key;
    std::optional<double> apart = task_distance(task, wanted, reduced);
    if (!apart || key == own || on_cpu(key) != on_cpu(own)) return;
    if (key.device != own.device) *apart += kOtherDeviceDistance;
    if (key.meaning != own.meaning) *apart += kOtherMeaningDistance;
    for (const bool differs :
         {key.backend != own.backend, key.cache != own.cache, key.arch != own.arch,
          key.units != own.units, key.generator != own.generator}) {
      if (differs) *apart += kOtherSettingDistance;
    }
    if (nearest.size() == kMostRelated && *apart > nearest.rbegin()->first.first) return;
    nearest.emplace(std::pair(*apart, key), id);
    if (nearest.size() > kMostRelated) nearest.erase(std::prev(nearest.end()));
  };
  // No task is nearer than its sizes are, so the far ones of a large log need not be read.
  std::vector<std::pair<double, TaskId>> by_size;
  log.for_each_task_size(own.meaning, wanted.op, [&](const TaskSize& task) {
    if (task.sizes.size() == wanted.sizes.size())
      by_size.emplace_back(size_distance(task.sizes, wanted.sizes, reduced), task.id);
  });
  std::ranges::sort(by_size);
  for (std::size_t next = 0; next < by_size.size();) {
    if (nearest.size() == kMostRelated && by_size[next].first > nearest.rbegin()->first.first)
      break;
    std::vector<TaskId> batch;
    while (next < by_size.size() && batch.size() < 4 * kMostRelated)
      batch.push_back(by_size[next++].second);
    log.for_each_task(batch, kLeastPriorTrials, consider);
  }
  std::vector<TaskId> tasks;
  for (const auto& [order, task] : nearest) tasks.push_back(task);
  return tasks;
}

// A trial's time covers all stages, so trials can be compared for one stage only if they agree in
// the others. Returns the largest such group, with each config cut down to this stage's knobs.
std::vector<Trial> trials_of_stage(std::vector<Trial> trials, const KernelSpace& space,
                                   std::size_t stage) {
  std::map<Config, std::vector<Trial>> groups;
  for (Trial& trial : trials) {
    Config config;
    try {
      config = parse_logged(space, trial.config);
    } catch (const InputError&) {
      continue;  // Another generator or formula had other knobs or stages.
    }
    trial.config = format_values(space.stages()[stage].knobs(), std::exchange(config[stage], {}));
    groups[config].push_back(std::move(trial));
  }
  if (groups.empty()) return {};
  return std::ranges::max_element(groups, {}, [](const auto& group) { return group.second.size(); })
      ->second;
}

}  // namespace

std::vector<Prior> priors_from_log(const Log& log, const Task& wanted, const KernelSpace& space,
                                   std::size_t stage, const ConfigTable& table) {
  std::vector<Prior> priors;
  for (const TaskId task : related_tasks(log, wanted, space.signature().reduced)) {
    if (priors.size() == kMostPriors) break;
    const std::vector<Trial> trials = trials_of_stage(log.trials(task), space, stage);
    if (trials.size() < kLeastPriorTrials) continue;
    if (auto prior = make_prior(table, record_trials(trials))) priors.push_back(std::move(*prior));
  }
  return priors;
}

}  // namespace warpfold
