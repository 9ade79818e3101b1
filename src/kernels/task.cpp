#include "kernels/task.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "problem/distance.hpp"
#include "space/configs.hpp"

namespace warpfold {
namespace {

// In doublings of a kept size.
constexpr double kOtherTypeDistance = 6;
constexpr double kOtherIndicesDistance = 1;  // Between given and generated ones.

double pattern_distance(const ProblemTraits& a, const ProblemTraits& b) {
  if (a.patterns.size() != b.patterns.size()) return kOtherIndicesDistance;
  double total = 0;
  for (std::size_t i = 0; i < a.patterns.size(); ++i) {
    total += static_cast<double>(std::abs(a.patterns[i] - b.patterns[i])) /
             static_cast<double>(a.patterns.size());
  }
  return total;
}

int densest_index(const Problem& problem) {
  const auto first = std::ranges::find_if(problem.tensors, &BoundTensor::present);
  if (first == problem.tensors.end() || first->strides.empty()) return -1;
  const auto densest = std::ranges::min_element(first->strides, {}, [](std::int64_t stride) {
    return std::pair(stride == 0, std::abs(stride));
  });
  return problem.dims[densest - first->strides.begin()].index;
}

}  // namespace

ProblemTraits make_traits(const Problem& problem) {
  ProblemTraits traits{problem.key(), std::string(name(problem.dtype)), problem.batch_invariant,
                       densest_index(problem)};
  for (const BoundTensor& tensor : problem.tensors) {
    IndexSet varying = 0, contiguous = 0;
    for (std::size_t d = 0; d < tensor.strides.size() && tensor.present; ++d) {
      if (tensor.strides[d] != 0) varying |= only(problem.dims[d].index);
      if (std::abs(tensor.strides[d]) == 1) contiguous |= only(problem.dims[d].index);
    }
    if (varying == 0) continue;
    traits.varying_indices.push_back(varying);
    traits.contiguous_indices.push_back(contiguous);
  }
  return traits;
}

std::optional<double> task_distance(const Task& task, const Task& wanted, IndexSet reduced,
                                    IndexSet judged) {
  const ProblemTraits &own = task.traits, &other = wanted.traits;
  if (own.densest_index != other.densest_index || task.sizes.size() != wanted.sizes.size()) {
    return std::nullopt;
  }
  return (own.dtype == other.dtype ? 0 : kOtherTypeDistance) + pattern_distance(own, other) +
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
            .bytes = problem.bytes(),
            .traits = make_traits(problem)};
  for (const auto [tensor, skew, jump] : find_patterns(signature, problem, given)) {
    task.key.problem += fmt::format("|t{} skew={} jump={}", tensor, skew, jump);
    task.traits.patterns.insert(task.traits.patterns.end(), {skew, jump});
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

SpaceOutline outline_space(const KernelSpace& space) {
  std::vector<std::string> constants;
  for (std::size_t s = 0; s < space.stages().size(); ++s) {
    const std::vector<Knob>& knobs = space.stages()[s].knobs();
    for (std::size_t k = 0; k < knobs.size(); ++k) {
      const std::vector<int> values = values_in_use(space.stages()[s], k);
      if (values.size() != 1) continue;
      constants.push_back(
          fmt::format("{}{}={}", space.prefix(s), knobs[k].name, knobs[k].spell(values.front())));
    }
  }
  return {count_configs(space), fmt::to_string(fmt::join(constants, ","))};
}

bool is_default(const ScalarDeclaration& scalar, double value) {
  return value == scalar.value || (std::isnan(value) && std::isnan(scalar.value));
}

bool is_current(const Task& task) { return task.key.generator == kGeneratorVersion; }

}  // namespace warpfold
