#include "deploy/lookup.hpp"

#include <algorithm>
#include <array>
#include <tuple>

#include "base/error.hpp"
#include "base/models.hpp"
#include "deploy/fallbacks.hpp"
#include "deploy/logged_devices.hpp"
#include "deploy/logged_kernels.hpp"
#include "problem/distance.hpp"
#include "space/configs.hpp"

namespace warpfold {
namespace {

std::vector<TaskSummary> summaries_of(const std::optional<Log>& log,
                                      const KernelProvider& provider) {
  return log ? log->summaries(provider.meaning()) : std::vector<TaskSummary>();
}

// The distance from the logged kernel's problem to the wanted one. For a batch-invariant problem,
// it does not depend on the batch.
std::optional<double> kernel_distance(const LoggedKernel& logged, const Task& wanted,
                                      const KernelSpace& space) {
  const Signature& signature = space.signature();
  if (!space.problem().batch_invariant) {
    return task_distance(logged.point.task, wanted, signature.reduced);
  }
  if (!is_batch_invariant(logged.point.task)) return std::nullopt;
  Task any_batch = wanted;
  any_batch.key.problem = without_patterns(wanted);
  return task_distance(logged.point.task, any_batch, signature.reduced, ~batch_indices(signature));
}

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
  std::vector<TaskSummary> tuned = summaries_of(file, provider);
  if (file && !known && choose_device(tuned, target, model) == nullptr) tuned = file->summaries();
  if (const TaskSummary* found = choose_device(tuned, target, model)) {
    return {.target = logged_target(*file, *found), .name = std::string(model)};
  }
  return find_machine(target, model);
}

Answer lookup(const std::filesystem::path& log, const KernelSpace& space, const GivenInputs& given,
              const Machine& machine, Cache cache) {
  Task wanted = make_task(space, given, machine, cache);
  const std::optional<Log> file = open_if_there(log);
  std::vector<TaskSummary> tuned = summaries_of(file, space.provider());

  bool is_itself = true;  // False if the log has only a similar device, whose times are not exact.
  if (!machine.device) {
    const Target& target = machine.target;
    const TaskSummary* found = choose_device(tuned, target.spelling(), machine.name, target.model);
    if (found == nullptr) return {default_config(space)};
    is_itself = machine.name.empty() || is_exactly_model(found->task.key.device, machine.name);
    wanted.key.device = found->task.key.device;
    wanted.key.arch = found->task.key.arch;
    wanted.key.units = found->task.key.units;
  }
  std::erase_if(tuned, [&](const TaskSummary& summary) {
    return !may_be_same_device(summary.task.key, wanted.key);
  });
  const std::vector<LoggedKernel> logged_kernels =
      file ? list_logged_kernels(*file, tuned) : std::vector<LoggedKernel>();

  const auto is_exact = [&](const LoggedKernel& logged) {
    const Task& task = logged.point.task;
    return is_itself && task.key.device == wanted.key.device && is_current(task) &&
           task.key.problem == wanted.key.problem && task.key.cache == wanted.key.cache;
  };
  const bool invariant = space.problem().batch_invariant;
  std::optional<Answer> answer;
  const LoggedKernel* chosen = nullptr;
  std::tuple<bool, bool, double, bool, bool, int> best_order;
  for (const LoggedKernel& logged : logged_kernels) {
    const Task& task = logged.point.task;
    const std::optional<double> apart = kernel_distance(logged, wanted, space);
    if (!apart) continue;
    const std::tuple order(!is_current(task), invariant || !is_exact(logged), *apart,
                           task.key.cache != wanted.key.cache, task.key.device != wanted.key.device,
                           logged.rank);
    if (answer && order >= best_order) continue;
    if (std::optional<Config> config = usable_config(space, logged)) {
      answer = {std::move(*config), Match::nearest, std::nullopt, task, logged.noisy};
      best_order = order;
      chosen = &logged;
    }
  }
  if (!answer) return {default_config(space)};

  // A batch-invariant choice ignores the batch, but the match is still exact if the chosen kernel
  // was timed at this one.
  for (const LoggedKernel& logged : logged_kernels) {
    if (is_exact(logged) && logged.config == chosen->config && logged.rank == chosen->rank) {
      return {answer->config, Match::exact, logged.time_us, logged.point.task, logged.noisy};
    }
  }
  return *answer;
}

}  // namespace warpfold
