#pragma once

#include "schedule/rowwise/geometry.hpp"
#include "space/definition.hpp"

// Estimates of how a schedule will use the hardware, made from the target's figures without
// compiling. They are the inputs of the cost estimate.
namespace warpfold {

// Each of these is an estimate.
struct HardwareFeatures {
  double occupancy = 0;          // The share of the device's threads that have work at once.
  double waves = 0;              // The blocks launched, divided by those resident at once.
  double sector_efficiency = 1;  // The share of each sector, or cache line, that one step uses.
  double bytes_in_flight = 0;    // Requested at once by one multiprocessor, or CPU thread.
  double registers = 0;          // Per thread, in 32-bit words.
  double traffic = 1;            // The bytes moved, divided by the minimum.
  double instructions = 0;       // Per element, including idle lanes and combining partial results.

  NamedFigures named() const;
};

HardwareFeatures find_features(const Geometry& geometry);

}  // namespace warpfold
