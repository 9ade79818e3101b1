#include "deploy/lookup.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include "base/error.hpp"
#include "base/models.hpp"
#include "lowering/lower.hpp"
#include "problem/distance.hpp"
#include "problem/text.hpp"
#include "space/configs.hpp"
#include "deploy/fallbacks.hpp"
#include "deploy/logged_devices.hpp"
#include "deploy/logged_kernels.hpp"

namespace warpfold {
namespace {

// In doublings of a kept size.
constexpr double kOtherTypeDistance = 6;
constexpr double kOtherIndicesDistance = 1;  // Between given and generated ones.

// What a Problem::key says beside the sizes. "f32 i0=64 i1=37 f32[37,1]@64 ..." has the type "f32",
// and its first tensor is densest along "i1".
struct Traits {
  std::string_view dtype;
  std::string_view densest_index;
};

Traits traits_of(std::string_view key) {
  const std::vector<std::string_view> words = split(key, " ");
  const std::size_t open = key.find('[');
  if (open == std::string_view::npos) return {};
  const auto strides = split(key.substr(open + 1, key.find(']') - open - 1));
  const auto densest = std::ranges::min_element(strides, {}, [](std::string_view stride) {
    // A stride of 0 wraps around, and so comes last.
    return static_cast<std::uint64_t>(std::abs(parse_integer(stride, "the log")) - 1);
  });
  const std::size_t word = 1 + (densest - strides.begin());
  if (strides.empty() || word >= words.size()) return {words.front()};
  return {words.front(), words[word].substr(0, words[word].find('='))};
}

// Both keys end in the like of "|t0 skew=5 jump=0|t1 skew=5 jump=9", or in nothing.
double pattern_distance(std::string_view a, std::string_view b) {
  const auto figures_of = [](std::string_view key) {
    std::vector<std::int64_t> figures;
    for (const auto word : split(key.substr(std::min(key.find(kPatternMark), key.size())), " |")) {
      if (const std::size_t equals = word.find('='); equals != std::string_view::npos) {
        figures.push_back(parse_integer(word.substr(equals + 1), "the log"));
      }
    }
    return figures;
  };
  const auto own = figures_of(a);
  const auto other = figures_of(b);
  if (own.size() != other.size()) return kOtherIndicesDistance;
  double total = 0;
  for (std::size_t i = 0; i < own.size(); ++i) {
    total += static_cast<double>(std::abs(own[i] - other[i])) / static_cast<double>(own.size());
  }
  return total;
}

std::vector<TaskSummary> summaries_of(const std::optional<Log>& log, const Operator& op) {
  return log ? log->summaries(op.meaning()) : std::vector<TaskSummary>();
}

// How unlike the offer's problem is to the wanted one. Nothing in it varies with the batch, if that
// is asked for.
std::optional<double> kernel_distance(const LoggedKernel& logged, const Task& wanted,
                                     const OperatorSpace& space) {
  const Signature& signature = space.op().signature;
  if (!space.problem().batch_invariant) {
    return task_distance(logged.point.task, wanted, signature.reduced);
  }
  if (!is_batch_invariant(logged.point.task)) return std::nullopt;
  Task any_batch = wanted;
  any_batch.key.problem = without_patterns(wanted);
  return task_distance(logged.point.task, any_batch, signature.reduced, ~batch_indices(signature));
}

std::optional<Config> usable_config(const OperatorSpace& space, const LoggedKernel& logged) {
  try {
    Config config = parse_logged(space, logged.config);
    if (!space.refusal(config)) return config;
  } catch (const InputError&) {
    if (is_current(logged.point.task)) throw;  // Another generator may have had other knobs.
  }
  return std::nullopt;
}

Config default_config(const OperatorSpace& space) {
  if (!space.problem().batch_invariant) return space.default_config();
  const Problem usual = with_usual_batch(space.op().signature, space.problem());
  return OperatorSpace(space.op(), usual, space.target()).default_config();
}

}  // namespace

std::optional<double> task_distance(const Task& task, const Task& wanted, IndexSet reduced,
                                    IndexSet judged) {
  const Traits own = traits_of(task.key.problem);
  const Traits other = traits_of(wanted.key.problem);
  if (own.densest_index != other.densest_index || task.sizes.size() != wanted.sizes.size()) {
    return std::nullopt;
  }
  return (own.dtype == other.dtype ? 0 : kOtherTypeDistance) +
         pattern_distance(task.key.problem, wanted.key.problem) +
         size_distance(task.sizes, wanted.sizes, reduced, judged);
}

Task make_task(const OperatorSpace& space, const GivenInputs& given, const Machine& machine,
               Cache cache) {
  const Operator& op = space.op();
  const Problem& problem = space.problem();
  Task task{.key = {.meaning = op.meaning(),
                    .problem = problem.key(),
                    .cache = std::string(name(cache)),
                    .backend = std::string(name(machine.target.backend)),
                    .device = machine.name.empty() ? machine.target.model : machine.name,
                    .arch = machine.target.arch,
                    .units = machine.target.units,
                    .generator = kGeneratorVersion},
            .op = op.signature.name,
            .label = problem.label,
            .sizes = index_sizes(op.signature, problem),
            .bytes = problem.bytes()};
  for (const auto [tensor, skew, jump] : find_patterns(op.signature, problem, given)) {
    task.key.problem += fmt::format("{}t{} skew={} jump={}", kPatternMark, tensor, skew, jump);
    task.label += fmt::format(", {} of skew {}", op.signature.tensors[tensor].name, skew);
    if (jump > 0) task.label += fmt::format(" and jump {}", jump);
  }
  return task;
}

std::string_view name(Match match) {
  constexpr std::array<std::string_view, 3> kNames = {"exact", "nearest", "default"};
  return kNames[static_cast<std::size_t>(match)];
}

Machine find_machine(const std::filesystem::path& log, const Operator& op, std::string_view target,
                     std::string_view model) {
  std::optional<Machine> known = try_find_machine(target, model);
  if (known && (known->device || model.empty())) return std::move(*known);

  const std::optional<Log> file = open_if_there(log);
  std::vector<TaskSummary> tuned = summaries_of(file, op);
  if (file && !known && choose_device(tuned, target, model) == nullptr) tuned = file->summaries();
  if (const TaskSummary* found = choose_device(tuned, target, model)) {
    return {.target = logged_target(*file, *found), .name = std::string(model)};
  }
  return find_machine(target, model);
}

Answer lookup(const std::filesystem::path& log, const OperatorSpace& space,
              const GivenInputs& given, const Machine& machine, Cache cache) {
  Task wanted = make_task(space, given, machine, cache);
  const std::optional<Log> file = open_if_there(log);
  std::vector<TaskSummary> tuned = summaries_of(file, space.op());

  bool is_itself = true;  // Or only a device of its kind, whose times are not its own.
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
  const std::vector<LoggedKernel> logged_kernels = file ? list_logged_kernels(*file, tuned) : std::vector<LoggedKernel>();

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

  // A batch-invariant choice took no heed of this very batch, at which it may have been timed too.
  for (const LoggedKernel& logged : logged_kernels) {
    if (is_exact(logged) && logged.config == chosen->config && logged.rank == chosen->rank) {
      return {answer->config, Match::exact, logged.time_us, logged.point.task, logged.noisy};
    }
  }
  return *answer;
}

}  // namespace warpfold
