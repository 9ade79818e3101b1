#include "kernels/user/knob_space.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace warpfold {
namespace {

// For each variable, its values: a knob's, or an index's one size.
using VariableValues = std::vector<std::vector<Value>>;

Rule rule_of(const Expression& constraint, std::size_t knobs,
             const std::shared_ptr<const VariableValues>& values) {
  std::size_t last = 0;
  for (const std::size_t variable : constraint.variables()) {
    if (variable < knobs) last = std::max(last, variable);
  }
  const auto fails = [constraint, knobs, values](const KnobValues& config) {
    const auto value_of = [&](std::size_t variable) -> const Value& {
      return (*values)[variable][variable < knobs ? config[variable] : 0];
    };
    try {
      return !constraint.evaluate(std::cref(value_of)).is_true();
    } catch (const ArithmeticError&) {
      return true;  // As m % ROWS == 0 does where ROWS is 0.
    }
  };
  return {Rule::Kind::illegal, last,
          fmt::format("the constraint '{}' fails", constraint.snippet().text), fails};
}

}  // namespace

std::vector<std::vector<Value>> ordered_values(const KernelDefinition& kernel) {
  VariableValues all;
  for (const KernelKnob& knob : kernel.knobs) {
    std::vector<Value>& values = all.emplace_back(knob.values);
    if (std::ranges::all_of(values, &Value::is_number)) {
      std::ranges::sort(values, {},
                        [](const Value& value) { return std::pair(value.number(), value.text()); });
    }
  }
  return all;
}

Space make_knob_space(const KernelDefinition& kernel, const Extents& sizes, std::string subject) {
  SpaceDefinition space{.subject = std::move(subject)};
  const auto values = std::make_shared<VariableValues>(ordered_values(kernel));
  for (std::size_t k = 0; k < kernel.knobs.size(); ++k) {
    Knob& knob = space.knobs.emplace_back(Knob{kernel.knobs[k].name.text});
    const bool are_numbers = std::ranges::all_of((*values)[k], &Value::is_number);
    std::map<std::string, int> positions;
    for (const Value& value : (*values)[k]) {
      positions.emplace(knob.words.emplace_back(value.text()), positions.size());
      if (are_numbers) knob.numbers.push_back(value.number());
    }
    std::vector<int>& domain = space.domains.emplace_back(knob.words.size());
    std::iota(domain.begin(), domain.end(), 0);
    std::vector<int>& preferred = space.preferred.emplace_back();
    for (const Value& value : kernel.knobs[k].values)
      preferred.push_back(positions.at(value.text()));
  }
  // A kernel with no knobs can still be checked and timed, but a space needs one.
  if (kernel.knobs.empty()) {
    space.knobs = {{"config", {"only"}}};
    space.domains = space.preferred = {{0}};
  }
  for (const std::int64_t size : sizes) values->push_back({Value{size}});
  for (const Expression& constraint : kernel.constraints) {
    space.rules.push_back(rule_of(constraint, kernel.knobs.size(), values));
  }
  return Space(std::move(space));
}

std::vector<Value> variables_of(const KernelDefinition& kernel, const Extents& sizes,
                                const KnobValues& config) {
  std::vector<Value> variables;
  for (const std::vector<Value>& values : ordered_values(kernel))
    variables.push_back(values[config[variables.size()]]);
  for (const std::int64_t size : sizes) variables.push_back({size});
  return variables;
}

}  // namespace warpfold
