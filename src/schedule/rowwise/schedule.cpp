#include "schedule/rowwise/schedule.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <type_traits>
#include <vector>

#include "base/error.hpp"
#include "problem/text.hpp"

namespace warpfold {
namespace {

constexpr int kLargestValue = 1 << 20;

constexpr std::string_view kAxes[] = {"reduced", "kept"};
constexpr std::string_view kReduces[] = {"thread", "subwarp", "warp", "block", "cluster", "grid"};
constexpr std::string_view kCombines[] = {"shuffle", "tree"};
constexpr std::string_view kPasses[] = {"separate", "online"};
constexpr std::string_view kKeeps[] = {"registers", "shared", "reload"};
constexpr std::string_view kPreloads[] = {"none", "weights"};
constexpr std::string_view kStreams[] = {"none", "loads", "stores", "both"};

constexpr std::string_view kOrders[] = {"memory", "swapped"};

template <auto field>
Knob knob(std::string_view name, std::span<const std::string_view> words = {}) {
  return {name, words, [](const Schedule& schedule) { return static_cast<int>(schedule.*field); },
          [](Schedule& schedule, int value) {
            schedule.*field = static_cast<std::decay_t<decltype(schedule.*field)>>(value);
          }};
}

}  // namespace

const std::array<Knob, kKnobCount>& knobs() {
  static const std::array<Knob, kKnobCount> table = {
      knob<&Schedule::vector_axis>("vector_axis", kAxes),
      knob<&Schedule::vector>("vector"),
      knob<&Schedule::reduce>("reduce", kReduces),
      knob<&Schedule::group>("group"),
      knob<&Schedule::splits>("splits"),
      knob<&Schedule::rows>("rows"),
      knob<&Schedule::rows_per_thread>("rows_per_thread"),
      knob<&Schedule::combine>("combine", kCombines),
      knob<&Schedule::passes>("passes", kPasses),
      knob<&Schedule::keep>("keep", kKeeps),
      knob<&Schedule::preload>("preload", kPreloads),
      knob<&Schedule::unroll>("unroll"),
      knob<&Schedule::stream>("stream", kStreams),
      knob<&Schedule::waves>("waves"),
      knob<&Schedule::prefetch>("prefetch"),
      knob<&Schedule::order>("order", kOrders)};
  return table;
}

std::string Knob::spell(int value) const {
  return words.empty() ? std::to_string(value) : std::string(words[value]);
}

int Knob::parse(std::string_view text) const {
  if (words.empty()) {
    const std::int64_t value = parse_integer(text, name);
    const int least = get(Schedule{});
    if (value < least || value > kLargestValue) {
      fail("{} must be from {} to {}, not {}", name, least, kLargestValue, value);
    }
    return static_cast<int>(value);
  }
  const auto found = std::ranges::find(words, text);
  if (found == words.end())
    fail("{} cannot be '{}'; it takes {}", name, text, fmt::join(words, ", "));
  return static_cast<int>(found - words.begin());
}

std::size_t find_knob(std::string_view name) {
  const auto* found = std::ranges::find(knobs(), name, &Knob::name);
  if (found != knobs().end()) return found - knobs().begin();
  std::array<std::string_view, kKnobCount> names;
  std::ranges::transform(knobs(), names.begin(), &Knob::name);
  fail("unknown knob '{}'; there are {}", name, fmt::join(names, ", "));
}

PartialSchedule parse_config(std::string_view text) {
  PartialSchedule values;
  for (const auto& [name, value] : parse_assignments(text, "--config")) {
    const std::size_t k = find_knob(name);
    values[k] = knobs()[k].parse(value);
  }
  return values;
}

std::string format_config(const Schedule& schedule, std::string_view prefix) {
  std::string text;
  for (const Knob& knob : knobs()) {
    text += fmt::format("{}{}{}={}", text.empty() ? "" : ",", prefix, knob.name,
                        knob.spell(knob.get(schedule)));
  }
  return text;
}

Schedule parse_schedule(std::string_view text) {
  const PartialSchedule values = parse_config(text);
  Schedule schedule;
  for (std::size_t k = 0; k < kKnobCount; ++k) {
    if (values[k]) knobs()[k].set(schedule, *values[k]);
  }
  return schedule;
}

}  // namespace warpfold
