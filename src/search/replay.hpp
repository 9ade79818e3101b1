#pragma once

#include <cstdint>

#include "formats/recording.hpp"
#include "search/strategy.hpp"

// Scores a strategy on recorded timings, without a device.
namespace warpfold {

struct Replayed {
  double fraction_of_optimum = 0;  // 0 if it found no correct config.
  std::int64_t trials = 0;
};

// Runs a strategy as a live search does, with the recording in place of a device. It asks for
// `batch` configs at a time.
Replayed replay(const Recording& recording, StrategyMaker& make, const StrategySettings& settings,
                std::int64_t batch = 1);
// The same, for a strategy that was made for the recording's table.
Replayed replay(const Recording& recording, Strategy& strategy, std::int64_t trials,
                std::int64_t batch = 1);

}  // namespace warpfold
