#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

// Estimates what more search would gain, to decide which problem gets the next slice of a
// workload's time budget. docs/workloads.md has the method.
namespace warpfold {

using Seconds = std::chrono::duration<double>;

// How far past its budget a run may end: a tenth, or a second.
Seconds allowed_overrun(Seconds budget);

// What is known of a search that could go on.
struct SearchOutlook {
  double weight_us = 0;  // The model's time in this problem: its count times its best time.
  double headroom = 1;   // This and the next are fractions of the best time.
  double recent_gain = 0;
  std::int64_t trials = 0;  // So far.
  Seconds per_trial{};      // More than 0.
  Seconds overhead{};       // What a slice costs besides its trials.
};

// The fraction of `best_us` that lies above the floor, which is the time of a plain copy. It is 1
// if the floor is unknown, and never less than 0.1.
double headroom(double best_us, std::optional<double> floor_us);

// The fraction by which the latest trials cut the best time. `best_us` has the best time after each
// trial.
double recent_gain(std::span<const double> best_us);

// The microseconds that a slice is expected to save the model, for each second that it costs.
double gain_rate(const SearchOutlook& outlook, Seconds length);

struct Slice {
  // An index into the outlooks.
  std::size_t outlook = 0;
  Seconds length{};  // Without the overhead.
};

// The slice with the highest gain_rate, or nothing if none fits in the available time.
std::optional<Slice> choose_slice(std::span<const SearchOutlook> outlooks, Seconds available);

}  // namespace warpfold
