#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

// Where the next seconds of a workload's budget go. docs/workloads.md has the method.
namespace warpfold {

using Seconds = std::chrono::duration<double>;

// A search that could go on.
struct SearchOutlook {
  double stake_us = 0;  // What the model spends on its problem: the count, times the best time.
  double headroom = 1;  // These two are shares of that.
  double recent_gain = 0;
  std::int64_t trials = 0;  // So far.
  Seconds per_trial{};      // More than 0.
  Seconds overhead{};       // What a slice costs beside its trials.
};

// The share of a time that lies above the floor, if one is known.
double headroom(double best_us, std::optional<double> floor_us);

// The share that the latest trials took off. `best_us` has the best time after each trial.
double recent_gain(std::span<const double> best_us);

// The microseconds that a slice is expected to save the model, for each second that it costs.
double gain_rate(const SearchOutlook& outlook, Seconds length);

struct Slice {
  std::size_t outlook = 0;
  Seconds length{};  // Without the overhead.
};

// The slice with the highest rate. Absent if none fits.
std::optional<Slice> choose_slice(std::span<const SearchOutlook> outlooks, Seconds available);

}  // namespace warpfold
