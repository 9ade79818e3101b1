#include "schedule/rowwise/schedule.hpp"

#include "schedule/family.hpp"

namespace warpfold {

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

Schedule to_schedule(const KnobValues& values) { return decode_schedule<Schedule>(values); }

KnobValues to_values(const Schedule& schedule) {
  const auto fields = std::bit_cast<std::array<int, sizeof(Schedule) / sizeof(int)>>(schedule);
  return {fields.begin(), fields.end()};
}

}  // namespace warpfold
