#include "measure/noise.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <fstream>
#include <sstream>

namespace warpfold {
namespace {

constexpr int kLeastJudgedSamples = 5;
constexpr double kWideSpread = 0.1;

// The system counts in hundredths of a second, so shorter spans would be mostly rounding.
constexpr double kSpanSeconds = 0.4;
constexpr double kCrowdedShare = 0.2;

}  // namespace

std::optional<Noise::Usage> Noise::read_usage() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return std::nullopt;
  double idle_ticks = 0;
  std::ifstream in("/proc/stat");
  std::string line;
  std::getline(in, line);  // The sum of all cores.
  while (std::getline(in, line) && line.starts_with("cpu")) {
    std::istringstream fields(line.substr(3));
    int cpu = 0;
    double user = 0, nice = 0, system = 0, idle = 0, waiting = 0;
    fields >> cpu >> user >> nice >> system >> idle >> waiting;
    if (CPU_ISSET(cpu, &allowed)) idle_ticks += idle + waiting;
  }
  if (idle_ticks == 0) return std::nullopt;
  const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
  const double idle = idle_ticks / static_cast<double>(sysconf(_SC_CLK_TCK));
  const double own = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  return Usage{now.count(), now.count() - (idle + own) / CPU_COUNT(&allowed)};
}

void Noise::add(const Outcome& outcome) {
  if (!outcome.time_us || outcome.samples < kLeastJudgedSamples) return;
  ++outcomes_;
  if (outcome.spread_us > kWideSpread * *outcome.time_us) ++scattered_;
}

void Noise::add(const Usage& before, const Usage& after) {
  open_.elapsed += after.elapsed - before.elapsed;
  open_.foreign += after.foreign - before.foreign;
  if (open_.elapsed < kSpanSeconds) return;
  seconds_ += open_.elapsed;
  if (open_.foreign > kCrowdedShare * open_.elapsed) crowded_seconds_ += open_.elapsed;
  open_ = {};
}

std::string Noise::warning() const {
  const auto say = [](std::string_view why, double share) {
    return fmt::format(
        "the timings are noisy: {} {:.0f}%; the winner may not be the fastest, so run the same "
        "tune again on a quiet machine",
        why, 100 * share);
  };
  if (crowded_seconds_ > std::max(2 * kSpanSeconds, seconds_ / 3))
    return say("other programs' share of the cores is over", kCrowdedShare);
  if (outcomes_ >= kLeastOutcomes && 2 * scattered_ > outcomes_) {
    return say("the samples of most schedules vary by over", kWideSpread);
  }
  return {};
}

}  // namespace warpfold
