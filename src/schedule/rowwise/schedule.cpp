#include "schedule/rowwise/schedule.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace warpfold {
namespace {

// Every field is an int, or an enum that is stored as one.
using Fields = std::array<int, sizeof(Schedule) / sizeof(int)>;

}  // namespace

const std::vector<Knob>& schedule_knobs() {
  static const std::vector<Knob> knobs = {
      {"vector_axis", {"reduced", "kept"}},
      {.name = "vector", .least = 1},
      {"reduce", {"thread", "subwarp", "warp", "block", "cluster", "grid"}},
      {.name = "group", .least = 1},
      {.name = "splits", .least = 1},
      {.name = "rows", .least = 1},
      {.name = "rows_per_thread", .least = 1},
      {"combine", {"shuffle", "tree"}},
      {"passes", {"separate", "online"}},
      {"keep", {"registers", "shared", "reload"}},
      {"preload", {"none", "weights"}},
      {.name = "unroll", .least = 1},
      {"stream", {"none", "loads", "stores", "both"}},
      {"waves"},
      {"prefetch"},
      {"order", {"memory", "swapped"}}};
  return knobs;
}

Schedule to_schedule(const KnobValues& values) {
  Fields fields;
  std::copy_n(values.begin(), fields.size(), fields.begin());
  return std::bit_cast<Schedule>(fields);
}

KnobValues to_values(const Schedule& schedule) {
  const auto fields = std::bit_cast<Fields>(schedule);
  return {fields.begin(), fields.end()};
}

}  // namespace warpfold
