#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

#include "tuning/workload/budget.hpp"

// Tells the user, as early as it shows, that a run will not keep its time budget. Work that cannot
// be cut short, such as a slow reference, blocks the thread that does it, so another one watches.
namespace warpfold {

// The part of a run that is under way.
struct RunPhase {
  std::string text;
  bool is_required = false;  // No budget cuts it short.
  Seconds start{};           // Since the run began.
};

// A warning, if the run may end late. Work of unknown length is expected to go on for as long
// again as it has lasted.
std::optional<std::string> warn_of_overrun(Seconds budget, Seconds elapsed, const RunPhase& phase);

// Gives at most one warning. Thread-safe.
class BudgetWatch {
 public:
  // The budget starts now. If `warn` throws on the watching thread, the next `begin` rethrows it.
  BudgetWatch(Seconds budget, std::function<void(std::string_view)> warn);

  void begin(std::string_view phase, bool is_required);
  void expect_overrun(std::size_t defaults, Seconds time);

 private:
  void watch(const std::stop_token& stop);
  Seconds elapsed() const { return std::chrono::steady_clock::now() - start_; }

  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  const Seconds budget_;
  const std::function<void(std::string_view)> warn_;
  std::mutex mutex_;
  std::condition_variable_any stopped_;
  RunPhase phase_;
  bool has_warned_ = false;
  std::exception_ptr error_;
  std::jthread thread_;  // Last, so that it ends before the other members do.
};

}  // namespace warpfold
