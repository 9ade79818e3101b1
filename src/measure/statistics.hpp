#pragma once

#include <vector>

#include "base/outcome.hpp"

// Summarises timing samples, and decides whether two timings differ by more than their noise.
namespace warpfold {

// The median of the times, and half their interquartile range as the spread. The outcome is a
// failure if there are none, or if one is not positive and finite.
Outcome summarize(std::vector<double> times_us);

// The standard errors by which a challenger must beat an earlier run's winner. With several
// challengers and repeated finals, luck alone would soon pass a lower bar.
inline constexpr double kErrorsToUnseat = 3.5;

// Whether `challenger` is faster by more than `errors` standard errors, and by more than 0.5%.
bool clearly_faster(const Outcome& challenger, const Outcome& incumbent, double errors = 2);

// Whether `challenger` is clearly faster, or seems over 5% faster even if that may be noise.
bool may_matter(const Outcome& challenger, const Outcome& incumbent);

// Whether more samples are needed: the fastest seems over 5% ahead of the first, but not yet by
// kErrorsToUnseat standard errors.
bool is_undecided(const std::vector<Outcome>& outcomes);

}  // namespace warpfold
