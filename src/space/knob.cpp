#include "space/knob.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "base/suggest.hpp"
#include "problem/text.hpp"

namespace warpfold {

bool Knob::exists_in(std::span<const int> config) const {
  return only_with.empty() || std::ranges::count(only_with, config.front()) > 0;
}

std::string Knob::spell(int value) const {
  return words.empty() ? std::to_string(value) : words[value];
}

int Knob::parse(std::string_view text) const {
  constexpr int kLargestValue = 1 << 20;
  if (words.empty()) {
    const std::int64_t value = parse_integer(text, name);
    if (value < least || value > kLargestValue) {
      fail("{} must be from {} to {}, not {}", name, least, kLargestValue, value);
    }
    return static_cast<int>(value);
  }
  const auto found = std::ranges::find(words, text);
  if (double number = 0;
      found == words.end() && std::from_chars(text.begin(), text.end(), number).ptr == text.end()) {
    const auto same = std::ranges::find(numbers, number);
    if (same != numbers.end() && !text.empty()) return static_cast<int>(same - numbers.begin());
  }
  if (found == words.end()) {
    fail("{} cannot be '{}'; it takes {}{}", name, text, fmt::join(words, ", "),
         did_you_mean(text, words));
  }
  return static_cast<int>(found - words.begin());
}

std::size_t find_knob(std::span<const Knob> knobs, std::string_view name) {
  const auto found = std::ranges::find(knobs, name, &Knob::name);
  if (found != knobs.end()) return found - knobs.begin();
  std::vector<std::string> names;
  for (const Knob& knob : knobs) names.push_back(knob.name);
  fail("unknown knob '{}'; there are {}{}", name, fmt::join(names, ", "),
       did_you_mean(name, names));
}

std::vector<std::optional<int>> parse_settings(std::span<const Knob> knobs, std::string_view text) {
  std::vector<std::optional<int>> values(knobs.size());
  for (const auto& [name, value] : parse_assignments(text, "--config")) {
    const std::size_t k = find_knob(knobs, name);
    values[k] = knobs[k].parse(value);
  }
  return values;
}

std::string format_values(std::span<const Knob> knobs, const KnobValues& values,
                          std::string_view prefix) {
  std::string text;
  for (std::size_t k = 0; k < knobs.size(); ++k) {
    if (!knobs[k].exists_in(values)) continue;
    text += fmt::format("{}{}{}={}", k == 0 ? "" : ",", prefix, knobs[k].name,
                        knobs[k].spell(values[k]));
  }
  return text;
}

KnobValues parse_values(std::span<const Knob> knobs, std::string_view text) {
  KnobValues values;
  for (const std::optional<int> given : parse_settings(knobs, text))
    values.push_back(given.value_or(knobs[values.size()].least));
  return values;
}

}  // namespace warpfold
