#include "deploy/lookup.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>

#include "base/error.hpp"
#include "base/models.hpp"
#include "deploy/fallbacks.hpp"
#include "deploy/logged_devices.hpp"
#include "deploy/logged_kernels.hpp"
#include "deploy/served_sizes.hpp"
#include "problem/distance.hpp"
#include "space/configs.hpp"

namespace warpfold {
namespace {

std::optional<Config> usable_config(const KernelSpace& space, const LoggedKernel& logged) {
  try {
    Config config = parse_logged(space, logged.config);
    if (!space.refusal(config)) return config;
  } catch (const InputError&) {
    return std::nullopt;  // Another problem or generator may have other stages and knobs.
  }
  return std::nullopt;
}

Config default_config(const KernelSpace& space) {
  if (!space.problem().batch_invariant) return space.default_config();
  const Problem usual = with_usual_batch(space.signature(), space.problem());
  return space.provider().space(usual, space.target()).default_config();
}

// Chooses among the logged kernels of one device for a wanted task.
class KernelChooser {
 public:
  // `is_itself` is false if the log has only a similar device, whose times are not exact.
  KernelChooser(const KernelSpace& space, Task wanted, bool is_itself)
      : space_(space), wanted_(std::move(wanted)), is_itself_(is_itself) {
    // The runtime is not told the patterns, and must make the same batch-invariant choice.
    if (space.problem().batch_invariant) wanted_.traits.patterns.clear();
  }

  // Summaries are slow to read, so the nearest few tasks are tried first, and then ever more.
  std::optional<Answer> choose(const Log& log) const {
    constexpr std::size_t kGrowth = 8;
    std::vector<std::pair<Nearness, TaskId>> candidates;
    std::vector<TaskId> exact;
    log.for_each_task(similar_tasks(log), 0, [&](TaskId id, const Task& task) {
      const std::optional<Nearness> near = nearness(task, kSampleRowsFactor);
      if (!near) return;
      candidates.emplace_back(*near, id);
      if (is_exact(task)) exact.push_back(id);
    });
    std::ranges::sort(candidates);
    for (std::size_t count = 0; count < candidates.size();) {
      const Nearness limit = candidates[std::min(kGrowth * count, candidates.size() - 1)].first;
      while (count < candidates.size() && candidates[count].first <= limit) ++count;
      std::vector<TaskId> tasks = exact;
      for (std::size_t i = 0; i < count; ++i) tasks.push_back(candidates[i].second);
      const std::vector<TaskSummary> summaries = log.summaries_with_homes(tasks);
      if (auto answer = choose_within(list_logged_kernels(log, summaries), limit)) return answer;
    }
    return std::nullopt;
  }

 private:
  using Nearness = std::tuple<bool, bool, double, bool, bool>;  // The least is the best.

  bool is_exact(const Task& task) const {
    return is_itself_ && task.key.device == wanted_.key.device && is_current(task) &&
           task.key.problem == wanted_.key.problem && task.key.cache == wanted_.key.cache;
  }

  std::vector<TaskId> similar_tasks(const Log& log) const {
    std::vector<TaskId> tasks;
    log.for_each_task_size(wanted_.key.meaning, std::nullopt, [&](const TaskSize& task) {
      if (space_.problem().batch_invariant
              ? task.batch_invariant
              : may_be_similar(space_.signature(), task, wanted_.sizes))
        tasks.push_back(task.id);
    });
    return tasks;
  }

  // Names are slow to compare, and a log has few of them.
  bool is_same_device(const TaskKey& key) const {
    const auto [known, is_new] =
        same_devices_.try_emplace({key.backend, key.device, key.arch, key.units});
    if (is_new) known->second = may_be_same_device(key, wanted_.key);
    return known->second;
  }

  // Absent if the task cannot serve, or its times say nothing of the wanted problem. For a
  // batch-invariant problem, it ignores the batch.
  std::optional<Nearness> nearness(const Task& task, int rows_factor) const {
    const Signature& signature = space_.signature();
    const bool invariant = space_.problem().batch_invariant;
    if (invariant && !task.traits.batch_invariant) return std::nullopt;
    if (!is_same_device(task.key)) return std::nullopt;
    if (!invariant &&
        (task.traits.dtype != wanted_.traits.dtype ||
         !similar_sizes(signature, task, rows_factor).contain(signature, wanted_.sizes))) {
      return std::nullopt;
    }
    const std::optional<double> apart = task_distance(
        task, wanted_, signature.reduced, invariant ? ~batch_indices(signature) : ~IndexSet{0});
    if (!apart) return std::nullopt;
    return Nearness(!is_current(task), invariant || !is_exact(task), *apart,
                    task.key.cache != wanted_.key.cache, task.key.device != wanted_.key.device);
  }

  // A set keeps only a few kernels, so at some sample shapes they lose to the default schedule.
  // Problems near such a shape get its own winner instead.
  LoggedKernel or_own_winner(const LoggedKernel& logged) const {
    const TaskSummary& point = logged.point;
    const std::optional<Trial>& untuned = point.default_trial;
    if (!logged.in_set || space_.problem().batch_invariant || is_exact(point.task) || !point.best ||
        !untuned || logged.time_us <= untuned->outcome.time_us.value_or(logged.time_us)) {
      return logged;
    }
    return {point, point, point.best->config, logged.time_us, logged.rank, logged.noisy};
  }

  std::optional<Answer> choose_within(const std::vector<LoggedKernel>& logged_kernels,
                                      const Nearness& limit) const {
    std::optional<Answer> answer;
    const LoggedKernel* chosen = nullptr;
    std::pair<Nearness, int> best_order;
    for (const LoggedKernel& logged : logged_kernels) {
      const std::optional<Nearness> near =
          nearness(logged.point.task, logged.in_set ? kSampleRowsFactor : kSimilarFactor);
      if (!near || *near > limit) continue;
      const std::pair order(*near, logged.rank);
      if (answer && order >= best_order) continue;
      if (std::optional<Config> config = usable_config(space_, or_own_winner(logged))) {
        answer = {std::move(*config), Match::nearest, std::nullopt, logged.point.task,
                  logged.noisy};
        best_order = order;
        chosen = &logged;
      }
    }
    if (!answer) return std::nullopt;

    // A batch-invariant choice ignores the batch, but the match is still exact if the chosen kernel
    // was timed at this one.
    for (const LoggedKernel& logged : logged_kernels) {
      const Task& task = logged.point.task;
      if (is_exact(task) && logged.config == chosen->config && logged.rank == chosen->rank) {
        return Answer{answer->config, Match::exact, logged.time_us, task, logged.noisy};
      }
    }
    return answer;
  }

  const KernelSpace& space_;
  Task wanted_;
  bool is_itself_;
  mutable std::map<std::tuple<std::string, std::string, std::string, int>, bool> same_devices_;
};

}  // namespace

std::string_view name(Match match) {
  constexpr std::array<std::string_view, 3> kNames = {"exact", "nearest", "default"};
  return kNames[static_cast<std::size_t>(match)];
}

Machine find_machine(const std::filesystem::path& log, const KernelProvider& provider,
                     std::string_view target, std::string_view model) {
  std::optional<Machine> known = try_find_machine(target, model);
  if (known && (known->device || model.empty())) return std::move(*known);

  const std::optional<Log> file = open_if_there(log);
  if (!file) return find_machine(target, model);
  std::vector<TaskSummary> tuned = file->summaries_by_device(provider.meaning());
  if (!known && choose_device(tuned, target, model) == nullptr)
    tuned = file->summaries_by_device(std::nullopt);
  if (const TaskSummary* found = choose_device(tuned, target, model)) {
    return {.target = logged_target(*file, *found), .name = std::string(model)};
  }
  return find_machine(target, model);
}

Answer lookup(const std::filesystem::path& log, const KernelSpace& space, const GivenInputs& given,
              const Machine& machine, Cache cache) {
  Task wanted = make_task(space, given, machine, cache);
  const std::optional<Log> file = open_if_there(log);
  if (!file) return {default_config(space)};

  bool is_itself = true;
  if (!machine.device) {
    const std::vector<TaskSummary> tuned = file->summaries_by_device(wanted.key.meaning);
    const Target& target = machine.target;
    const TaskSummary* found = choose_device(tuned, target.spelling(), machine.name, target.model);
    if (found == nullptr) return {default_config(space)};
    is_itself = machine.name.empty() || is_exactly_model(found->task.key.device, machine.name);
    wanted.key.device = found->task.key.device;
    wanted.key.arch = found->task.key.arch;
    wanted.key.units = found->task.key.units;
  }
  const std::optional<Answer> answer = KernelChooser(space, wanted, is_itself).choose(*file);
  return answer ? *answer : Answer{default_config(space)};
}

}  // namespace warpfold
