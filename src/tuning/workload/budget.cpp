#include "tuning/workload/budget.hpp"

#include <algorithm>

namespace warpfold {
namespace {

// The copy is no true floor: a kernel that only reads can beat it.
constexpr double kLeastHeadroom = 0.1;

constexpr std::size_t kRecentTrials = 16;
constexpr double kRecentWeight = 2;

// Half of the possible gain is expected from this many trials.
constexpr double kTrialsToHalfGain = 4;

// A slice must be long enough to be worth starting, and short enough for its outcome to steer the
// next. It is the longest of: kLeastTrials trials, kGrowth times the trials so far, and kOverheads
// times its overhead.
constexpr double kLeastTrials = 8;
constexpr double kGrowth = 0.5;
constexpr double kOverheads = 2;

}  // namespace

Seconds allowed_overrun(Seconds budget) { return std::max(Seconds(1), budget / 10); }

double headroom(double best_us, std::optional<double> floor_us) {
  return std::max(kLeastHeadroom, 1 - floor_us.value_or(0) / best_us);
}

double recent_gain(std::span<const double> best_us) {
  if (best_us.empty()) return 0;
  return 1 - best_us.back() / best_us.last(std::min(best_us.size(), kRecentTrials + 1)).front();
}

// What is left to gain after n trials falls as 1/n, as it does for the minimum of n random draws.
double gain_rate(const SearchOutlook& outlook, Seconds length) {
  const auto left_after = [&](double more) {
    return kTrialsToHalfGain / (kTrialsToHalfGain + static_cast<double>(outlook.trials) + more);
  };
  return outlook.weight_us * (outlook.headroom + kRecentWeight * outlook.recent_gain) *
         (left_after(0) - left_after(length / outlook.per_trial)) /
         (length + outlook.overhead).count();
}

std::optional<Slice> choose_slice(std::span<const SearchOutlook> outlooks, Seconds available) {
  std::optional<Slice> best;
  double best_rate = 0;
  for (std::size_t p = 0; p < outlooks.size(); ++p) {
    const SearchOutlook& outlook = outlooks[p];
    Seconds length = available - outlook.overhead;
    if (length < outlook.per_trial) continue;
    if (outlooks.size() > 1) {
      const double trials = std::max(kLeastTrials, kGrowth * static_cast<double>(outlook.trials));
      length =
          std::min(length, std::max(trials * outlook.per_trial, kOverheads * outlook.overhead));
    }
    const double rate = gain_rate(outlook, length);
    if (best && rate <= best_rate) continue;
    best = {p, length};
    best_rate = rate;
  }
  return best;
}

}  // namespace warpfold
