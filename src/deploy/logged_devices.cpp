#include "deploy/logged_devices.hpp"

#include <algorithm>
#include <tuple>

#include "base/error.hpp"
#include "base/models.hpp"
#include "kernels/recipe.hpp"
#include "kernels/task.hpp"

namespace warpfold {
namespace {

std::optional<Target> target_file_of(std::string_view model) {
  for (const Target& target : builtin_targets()) {
    if (target.is_gpu() && !target.arch.empty() && mentions_model(model, target.model))
      return target;
  }
  return std::nullopt;
}

// NVIDIA's slices say so in their names. AMD's partitions only have fewer units.
bool is_slice(const Task& task) {
  if (mentions_model(task.key.device, "MIG")) return true;
  const std::optional<Target> whole = target_file_of(task.key.device);
  return whole && whole->backend != Backend::opencl && task.key.units <= whole->units / 2;
}

}  // namespace

bool ran_on(const Task& task, std::string_view target, std::string_view model) {
  const std::size_t colon = target.find(':');
  if (!target.empty() && target.substr(0, colon) != task.key.backend) return false;
  if (colon != std::string_view::npos && target.substr(colon + 1) != task.key.arch) return false;
  if (model.empty() || same_model(task.key.device, model)) return true;
  return mentions_model(task.key.device, model) && !target_file_of(task.key.device);
}

bool may_be_same_device(const TaskKey& a, const TaskKey& b) {
  if (std::tie(a.backend, a.arch, a.units) != std::tie(b.backend, b.arch, b.units)) return false;
  return a.device == b.device || may_be_renamed(a.device, b.device) ||
         same_model(a.device, b.device);
}

const TaskSummary* choose_device(const std::vector<TaskSummary>& tasks, std::string_view target,
                                 std::string_view model, std::string_view usual) {
  const auto order = [&](const TaskSummary* summary) {
    const TaskKey& key = summary->task.key;
    // Of "RTX 4070" and "RTX 4070 Ti", the shorter is the one that "4070" means.
    return std::tuple(!is_exactly_model(key.device, model), !mentions_model(key.device, model),
                      !mentions_model(model, key.device), !same_model(key.device, usual),
                      !is_current(summary->task),
                      target_file_of(key.device) ? 0 : key.device.size(), -key.units,
                      key.backend != name(Backend::nvptx) && key.backend != name(Backend::rocm));
  };
  std::vector<const TaskSummary*> fitting;
  for (const TaskSummary& summary : tasks) {
    const Task& task = summary.task;
    if (!summary.best || !ran_on(task, target, model)) continue;
    if (mentions_model(model, "MIG") ? mentions_model(task.key.device, model) : !is_slice(task)) {
      fitting.push_back(&summary);
    }
  }
  // A newer driver may have renamed a model that has no target file. Such a match is trusted only
  // if the target gives the architecture too.
  if (fitting.empty() && target.find(':') != std::string_view::npos) {
    for (const TaskSummary& summary : tasks) {
      const Task& task = summary.task;
      if (summary.best && ran_on(task, target, "") && !is_slice(task) &&
          may_be_renamed(task.key.device, model)) {
        fitting.push_back(&summary);
      }
    }
  }
  return fitting.empty() ? nullptr : std::ranges::min(fitting, {}, order);
}

Target logged_target(const Log& log, const TaskSummary& summary) {
  const std::optional<Recipe> recipe = log.recipe(summary.id);
  if (!recipe)
    fail("the log has no recipe for {} {}; tune it again", summary.task.op, summary.task.label);
  return read_target(*recipe);
}

std::optional<Machine> try_find_machine(std::string_view target, std::string_view model) {
  try {
    return find_machine(target, model);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace warpfold
