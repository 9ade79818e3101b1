#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Knobs, which are a kernel's tunable parameters, and the text form of their values.
namespace warpfold {

// Values are integers. For a knob with `words`, such as reduce=warp, a value is an index into them.
struct Knob {
  std::string name;
  std::vector<std::string> words;
  int least = 0;  // The smallest value. A logged config that lacks the knob gets this one.
  // If not empty, the knob exists only where the first knob has one of these values. Elsewhere it
  // is `least`, and the config's text leaves it out.
  std::vector<int> only_with;
  // If the words are all numbers, such as 0.5, those numbers in rising order. A search uses them.
  std::vector<double> numbers;

  bool exists_in(std::span<const int> config) const;
  std::string spell(int value) const;
  int parse(std::string_view text) const;  // Throws InputError.
};

// One value for each of a list of knobs.
using KnobValues = std::vector<int>;

// The values that each of a list of knobs may take, in rising order.
using Domains = std::vector<std::vector<int>>;

// Returns the knob's position. Throws InputError for an unknown name.
std::size_t find_knob(std::span<const Knob> knobs, std::string_view name);

// Reads text such as "reduce=warp,vector=4", which may leave knobs out. Throws InputError.
std::vector<std::optional<int>> parse_settings(std::span<const Knob> knobs, std::string_view text);

// Names every knob that exists, in order, with `prefix` before each name.
std::string format_values(std::span<const Knob> knobs, const KnobValues& values,
                          std::string_view prefix = {});

// Reverses format_values. A knob that the text lacks gets its least value.
KnobValues parse_values(std::span<const Knob> knobs, std::string_view text);

}  // namespace warpfold
