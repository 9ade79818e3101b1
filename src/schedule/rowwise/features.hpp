#pragma once

#include "schedule/rowwise/geometry.hpp"
#include "space/definition.hpp"

namespace warpfold {

// What the target's figures say of a schedule before it is compiled. All are estimates.
struct HardwareFeatures {
  double occupancy = 0;          // The share of the device's threads that have work at once.
  double waves = 0;              // The blocks, over those that the device holds at once.
  double sector_efficiency = 1;  // The share of each sector, or cache line, that one step uses.
  double bytes_in_flight = 0;    // Asked for at once by one multiprocessor, or CPU thread.
  double registers = 0;          // To a thread, in 32-bit words.
  double traffic = 1;            // The bytes moved, over the least.
  double instructions = 0;  // For one element, idle lanes and the joining of partials included.

  NamedFigures named() const;
};

HardwareFeatures find_features(const Geometry& geometry);

}  // namespace warpfold
