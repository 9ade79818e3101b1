#include "measure/statistics.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace warpfold {
namespace {

// The placement of buffers alone moves a time by about this fraction, however steady its samples
// are.
constexpr double kLeastGain = 0.005;
constexpr double kWorthSettling = 0.95;

double quantile(const std::vector<double>& sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const double below = std::floor(place);
  return std::lerp(sorted[static_cast<std::size_t>(below)],
                   sorted[static_cast<std::size_t>(std::ceil(place))], place - below);
}

// For normal noise the spread is 0.6745 sigma, and a median's error 1.253 sigma / sqrt(n).
double error_of_median(const Outcome& outcome) {
  return 1.858 * outcome.spread_us / std::sqrt(std::max(outcome.samples, 1));
}

}  // namespace

Outcome summarize(std::vector<double> times_us) {
  if (times_us.empty()) return {Status::runtime, "the device gave no time"};
  for (const double time : times_us) {
    if (!std::isfinite(time) || time <= 0) {
      return {Status::runtime, fmt::format("the device gave a time of {} us", time)};
    }
  }
  std::ranges::sort(times_us);
  return {.time_us = quantile(times_us, 0.5),
          .spread_us = (quantile(times_us, 0.75) - quantile(times_us, 0.25)) / 2,
          .samples = static_cast<int>(times_us.size())};
}

bool clearly_faster(const Outcome& challenger, const Outcome& incumbent, double errors) {
  if (!challenger.time_us || !incumbent.time_us) return challenger.time_us.has_value();
  const double noise = errors * std::hypot(error_of_median(challenger), error_of_median(incumbent));
  return *incumbent.time_us - *challenger.time_us >
         std::max(noise, kLeastGain * *incumbent.time_us);
}

bool may_matter(const Outcome& challenger, const Outcome& incumbent) {
  return clearly_faster(challenger, incumbent, 3) ||
         (challenger.time_us && *challenger.time_us < kWorthSettling * *incumbent.time_us);
}

bool is_undecided(const std::vector<Outcome>& outcomes) {
  const Outcome& first = outcomes.front();
  const Outcome& fastest = *std::ranges::min_element(
      outcomes, {}, [](const Outcome& each) { return each.time_us.value_or(HUGE_VAL); });
  return first.time_us && *fastest.time_us < kWorthSettling * *first.time_us &&
         !clearly_faster(fastest, first, kErrorsToUnseat);
}

}  // namespace warpfold
