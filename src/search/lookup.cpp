#include "search/lookup.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include "lowering/lower.hpp"
#include "problem/text.hpp"
#include "search/configs.hpp"

namespace warpfold {
namespace {

// In doublings of a kept size. A row's length decides more of a schedule than the count of rows.
constexpr double kReducedWeight = 4;
constexpr double kOtherTypeDistance = 6;
constexpr double kOtherIndicesDistance = 1;  // Between given and generated ones.

// In a key, what stands before the pattern of each given index or offsets input.
constexpr std::string_view kPatternMark = "|";

bool is_on(const Task& task, const Task& wanted, const Machine& machine) {
  if (machine.device) {
    return task.key.device == wanted.key.device && task.key.units == wanted.key.units;
  }
  return machine.name.empty() ? task.arch == wanted.arch
                              : same_model(task.key.device, machine.name);
}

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

}  // namespace

std::optional<double> task_distance(const Task& task, const Task& wanted, IndexSet reduced) {
  const Traits own = traits_of(task.key.problem);
  const Traits other = traits_of(wanted.key.problem);
  if (own.densest_index != other.densest_index || task.sizes.size() != wanted.sizes.size()) {
    return std::nullopt;
  }
  const auto doublings = [](std::int64_t size) { return std::log2(std::max<double>(size, 1)); };
  double total = own.dtype == other.dtype ? 0 : kOtherTypeDistance;
  total += pattern_distance(task.key.problem, wanted.key.problem);
  for (int i = 0; i < std::ssize(task.sizes); ++i) {
    total += (contains(reduced, i) ? kReducedWeight : 1) *
             std::abs(doublings(task.sizes[i]) - doublings(wanted.sizes[i]));
  }
  return total;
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
                    .units = machine.target.units,
                    .generator = kGeneratorVersion},
            .op = op.signature.name,
            .label = problem.label,
            .arch = machine.target.arch,
            .bytes = problem.bytes()};
  for (int i = 0; i < std::ssize(op.signature.indices); ++i) {
    task.sizes.push_back(problem.extent(only(i)));
  }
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

Answer lookup(const std::filesystem::path& log, const OperatorSpace& space,
              const GivenInputs& given, const Machine& machine, Cache cache) {
  const Task wanted = make_task(space, given, machine, cache);
  std::vector<TaskSummary> tuned;
  if (std::error_code error; std::filesystem::exists(log, error) || error) {
    tuned = Log::open_for_reading(log).summaries(wanted.key.meaning);
  }

  std::optional<Answer> answer;
  std::tuple<bool, double, bool, bool, bool> best_rank;
  for (const TaskSummary& summary : tuned) {
    const TaskKey& key = summary.task.key;
    if (!summary.best || key.backend != wanted.key.backend ||
        key.generator != wanted.key.generator || !is_on(summary.task, wanted, machine)) {
      continue;
    }
    const auto apart = task_distance(summary.task, wanted, space.op().signature.reduced);
    const Config config = parse_logged(space, summary.best->config);
    if (!apart || space.refusal(config)) continue;

    const bool exact = key.problem == wanted.key.problem && key.cache == wanted.key.cache;
    const std::tuple rank(!exact, *apart, key.cache != wanted.key.cache,
                          !same_model(key.device, wanted.key.device),
                          key.units != wanted.key.units);
    if (answer && rank >= best_rank) continue;
    best_rank = rank;
    answer = {config, exact ? Match::exact : Match::nearest,
              exact ? summary.best->outcome.time_us : std::nullopt, summary.task};
  }
  return answer ? *answer : Answer{space.default_config()};
}

}  // namespace warpfold
