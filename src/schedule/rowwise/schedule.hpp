#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace warpfold {

enum class Reduce { thread, subwarp, warp, block, cluster, grid };
enum class Combine { shuffle, tree };
enum class VectorAxis { reduced, kept };
enum class Keep { registers, shared, reload };
enum class Preload { none, weights };
enum class Passes { separate, online };
enum class Stream { none, loads, stores, both };
enum class Order { memory, swapped };

// One point of the schedule family. docs/schedules.md says what each knob means.
struct Schedule {
  VectorAxis vector_axis = VectorAxis::reduced;
  int vector = 1;
  Reduce reduce = Reduce::thread;
  int group = 1;
  int splits = 1;
  int rows = 1;
  int rows_per_thread = 1;
  Combine combine = Combine::shuffle;
  Passes passes = Passes::separate;
  Keep keep = Keep::registers;
  Preload preload = Preload::none;
  int unroll = 1;
  Stream stream = Stream::none;
  int waves = 0;
  int prefetch = 0;
  Order order = Order::memory;

  auto operator<=>(const Schedule&) const = default;
};

// Reads and writes one field as a number. A knob with `words` has their positions as its values.
struct Knob {
  std::string_view name;
  std::span<const std::string_view> words;
  int (*get)(const Schedule&);
  void (*set)(Schedule&, int);

  std::string spell(int value) const;
  int parse(std::string_view text) const;  // Throws InputError.
};

inline constexpr std::size_t kKnobCount = 16;

// In the order of the fields.
const std::array<Knob, kKnobCount>& knobs();
std::size_t find_knob(std::string_view name);  // Throws InputError.

// "reduce=warp,vector=4": a value for some of the knobs. Throws InputError.
using PartialSchedule = std::array<std::optional<int>, kKnobCount>;
PartialSchedule parse_config(std::string_view text);

// Every knob, in a fixed order. parse_schedule reverses it, and leaves a knob that the text lacks
// at its plainest value.
std::string format_config(const Schedule& schedule, std::string_view prefix = {});
Schedule parse_schedule(std::string_view text);

}  // namespace warpfold
