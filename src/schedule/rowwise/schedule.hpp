#pragma once

#include <compare>
#include <vector>

#include "space/knob.hpp"

// The knobs of the row-wise schedule family, in which a group of threads sweeps each row.
namespace warpfold {

enum class Reduce { thread, subwarp, warp, block, cluster, grid };
enum class Combine { shuffle, tree };
enum class VectorAxis { reduced, kept };
enum class Keep { registers, shared, reload };
enum class Preload { none, weights };
enum class Passes { separate, online };
enum class Streaming { none, loads, stores, both };
enum class Order { memory, swapped };

// A config of the row-wise family, decoded. docs/schedules.md says what each knob means.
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
  Streaming stream = Streaming::none;
  int waves = 0;
  int prefetch = 0;
  Order order = Order::memory;

  auto operator<=>(const Schedule&) const = default;
};

// One for each field of Schedule, in the same order.
const std::vector<Knob>& schedule_knobs();

Schedule to_schedule(const KnobValues& values);
KnobValues to_values(const Schedule& schedule);

}  // namespace warpfold
