#include "kernels/task.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "problem/distance.hpp"
#include "problem/text.hpp"

namespace warpfold {
namespace {

// In a task's problem key, this precedes the pattern of each given index or offsets input.
constexpr std::string_view kPatternMark = "|";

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

// Each key ends in its patterns, if it has any: "|t0 skew=5 jump=0|t1 skew=5 jump=9".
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

Task make_task(const KernelSpace& space, const GivenInputs& given, const Machine& machine,
               Cache cache) {
  const Signature& signature = space.signature();
  const Problem& problem = space.problem();
  Task task{.key = {.meaning = space.provider().meaning(),
                    .problem = problem.key(),
                    .cache = std::string(name(cache)),
                    .backend = std::string(name(machine.target.backend)),
                    .device = machine.name.empty() ? machine.target.model : machine.name,
                    .arch = machine.target.arch,
                    .units = machine.target.units,
                    .generator = kGeneratorVersion},
            .op = signature.name,
            .label = problem.label,
            .sizes = index_sizes(signature, problem),
            .bytes = problem.bytes()};
  for (const auto [tensor, skew, jump] : find_patterns(signature, problem, given)) {
    task.key.problem += fmt::format("{}t{} skew={} jump={}", kPatternMark, tensor, skew, jump);
    task.label += fmt::format(", {} of skew {}", signature.tensors[tensor].name, skew);
    if (jump > 0) task.label += fmt::format(" and jump {}", jump);
  }
  return task;
}

Use make_use(const KernelSpace& space) {
  const Signature& signature = space.signature();
  std::vector<std::string> changed;
  for (std::size_t s = 0; s < signature.scalars.size(); ++s) {
    const double value = space.problem().scalars[s];
    if (is_default(signature.scalars[s], value)) continue;
    changed.push_back(fmt::format("{}={}", signature.scalars[s].name, value));
  }
  return {0, signature.name, space.problem().label, space.provider().file().source,
          fmt::to_string(fmt::join(changed, ","))};
}

bool is_default(const ScalarDeclaration& scalar, double value) {
  return value == scalar.value || (std::isnan(value) && std::isnan(scalar.value));
}

std::string without_patterns(const Task& task) {
  return task.key.problem.substr(0, task.key.problem.find(kPatternMark));
}

bool is_batch_invariant(const Task& task) { return without_patterns(task).ends_with(" invariant"); }

bool is_current(const Task& task) { return task.key.generator == kGeneratorVersion; }

}  // namespace warpfold
