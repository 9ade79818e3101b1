#include "tuning/workload/budget_watch.hpp"

#include <fmt/core.h>

#include <utility>

namespace warpfold {
namespace {

constexpr std::chrono::milliseconds kWatchInterval{100};
constexpr Seconds kLongPhase{1};

constexpr std::string_view kDefaultsRun =
    "Every default schedule is checked and timed, however short the budget";

}  // namespace

std::optional<std::string> warn_of_overrun(Seconds budget, Seconds elapsed, const RunPhase& phase) {
  const Seconds lasted = elapsed - phase.start;
  if (elapsed + kWatchInterval > budget + allowed_overrun(budget)) {
    return fmt::format("--seconds {:g} is not enough: the run is still {}{}", budget.count(),
                       phase.text, phase.is_required ? fmt::format(". {}", kDefaultsRun) : "");
  }
  if (!phase.is_required || lasted < kLongPhase || elapsed + lasted < budget) return std::nullopt;
  return fmt::format("--seconds {:g} may not be enough: the run has spent {:.1f} s on {}. {}",
                     budget.count(), lasted.count(), phase.text, kDefaultsRun);
}

BudgetWatch::BudgetWatch(Seconds budget, std::function<void(std::string_view)> warn)
    : budget_(budget),
      warn_(std::move(warn)),
      thread_([this](const std::stop_token& stop) { watch(stop); }) {}

void BudgetWatch::begin(std::string_view phase, bool is_required) {
  const std::scoped_lock lock(mutex_);
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  phase_ = {std::string(phase), is_required, elapsed()};
}

void BudgetWatch::expect_overrun(std::size_t defaults, Seconds time) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(has_warned_, true)) return;
  warn_(fmt::format("--seconds {:g} may not be enough: {} more shapes need about {:.0f} s. {}",
                    budget_.count(), defaults, time.count(), kDefaultsRun));
}

void BudgetWatch::watch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stopped_.wait_for(lock, stop, kWatchInterval, [&] { return has_warned_; }) &&
         !stop.stop_requested()) {
    const std::optional<std::string> warning = warn_of_overrun(budget_, elapsed(), phase_);
    if (!warning) continue;
    has_warned_ = true;
    try {
      warn_(*warning);
    } catch (...) {
      error_ = std::current_exception();
    }
  }
}

}  // namespace warpfold
