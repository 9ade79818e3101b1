#include "formats/kernels/definition.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

namespace warpfold {
namespace {

bool has_only(std::string_view text, std::string_view marks) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || marks.find(c) != marks.npos;
  });
}

}  // namespace

bool is_identifier(std::string_view text) {
  return has_only(text, "_") && (text[0] < '0' || text[0] > '9');
}

bool is_one_token(std::string_view text) {
  if (has_only(text, text.starts_with('-') ? "_.-" : "_.")) return true;
  double number = 0;
  return !text.empty() && std::from_chars(text.begin(), text.end(), number).ptr == text.end();
}

std::optional<Language> language_of(std::string_view path) {
  if (path.ends_with(".c")) return Language::c;
  if (path.ends_with(".cl") || path.ends_with(".opencl")) return Language::opencl;
  if (path.ends_with(".cu")) return Language::cuda;
  if (path.ends_with(".hip")) return Language::hip;
  return std::nullopt;
}

void KernelDefinition::add_knob(const Snippet& name, const std::vector<Value>& values) {
  const auto refuse = [&](const std::string& why) { name.fail_at(0, why); };
  if (!is_identifier(name.text))
    refuse(fmt::format("a knob is a macro, so '{}' cannot be its name", name.text));
  if (knobs.size() == kMostKnobs)
    refuse(fmt::format("too many knobs; the limit is {}", kMostKnobs));
  if (values.empty()) refuse(name.text + " has no values");
  if (std::ranges::count(signature.indices, name.text) > 0)
    refuse(name.text + " is already an index");

  std::size_t count = values.size();
  auto combinations = static_cast<double>(values.size());
  for (const KernelKnob& other : knobs) {
    if (other.name.text == name.text) refuse(name.text + " is listed twice");
    count += other.values.size();
    combinations *= static_cast<double>(other.values.size());
  }
  if (count > kMostKnobValues)
    refuse(fmt::format("the knobs have too many values; the limit is {} in all", kMostKnobValues));
  if (combinations > 1e18)
    refuse("the knobs' values make too many combinations; the limit is 1e+18");

  KernelKnob knob{name};
  std::set<std::string> seen;
  for (const Value& value : values) {
    if (value.is_number() ? !std::isfinite(value.number()) : !is_one_token(value.text())) {
      refuse(fmt::format("{} cannot be '{}': a value is one token, such as 4, 0.5, float4 or -O2",
                         name.text, value.text()));
    }
    if (seen.insert(value.text()).second) knob.values.push_back(value);
  }
  knobs.push_back(std::move(knob));
}

void KernelDefinition::add_constraint(const Snippet& text, const NameScope& names) {
  // In all, since enumeration tests them very often.
  constexpr std::size_t kMostBytes = 8192;
  std::size_t bytes = text.text.size();
  for (const Expression& other : constraints) bytes += other.snippet().text.size();
  if (bytes > kMostBytes)
    text.fail_at(
        0, fmt::format("the constraints are too long; the limit is {} characters", kMostBytes));
  constraints.emplace_back(text, names);
}

NameScope KernelDefinition::names() const {
  NameScope names;
  int number = 0;
  for (const KernelKnob& knob : knobs) {
    names.variables[knob.name.text] = number++;
    for (const Value& value : knob.values) {
      if (!value.is_number()) names.constants[value.text()] = value;
    }
  }
  for (const std::string& index : signature.indices) {
    if (!is_t1) names.variables[index] = number++;
  }
  return names;
}

}  // namespace warpfold
