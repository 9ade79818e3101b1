#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string_view>
#include <tuple>

#include "log/log.hpp"

// What the formats derive from a summary. A figure is absent if a measurement behind it is.
namespace warpfold {

inline std::optional<double> ratio(std::optional<double> top, std::optional<double> bottom) {
  if (!top || !bottom || *bottom <= 0) return std::nullopt;
  return *top / *bottom;
}

inline std::optional<double> time_of(const std::optional<Trial>& trial) {
  return trial ? trial->outcome.time_us : std::nullopt;
}

inline std::optional<double> gbps(const TaskSummary& summary, const Trial& trial) {
  return ratio(static_cast<double>(summary.task.bytes) / 1e3, trial.outcome.time_us);
}

inline std::optional<double> share_of_copy(const TaskSummary& summary, const Trial& trial) {
  return ratio(gbps(summary, trial), summary.copy_gbps);
}

inline std::optional<double> best_gbps(const TaskSummary& summary) {
  return summary.best ? gbps(summary, *summary.best) : std::nullopt;
}

inline std::optional<double> best_share(const TaskSummary& summary) {
  return ratio(best_gbps(summary), summary.copy_gbps);
}

inline std::optional<double> gain(const TaskSummary& summary) {
  return ratio(time_of(summary.default_trial), time_of(summary.best));
}

inline std::int64_t trial_count(const TaskSummary& summary) {
  return std::reduce(summary.counts.begin(), summary.counts.end());
}

inline std::int64_t failure_count(const TaskSummary& summary) {
  return trial_count(summary) - summary.counts[static_cast<std::size_t>(Status::correct)];
}

inline constexpr std::string_view kBarelySearched = "barely searched";

// Why a task shows no gain, if it shows none. A short search says little about what a longer one
// would find, unless it has tried the whole space.
inline std::optional<std::string_view> why_no_gain(const TaskSummary& summary) {
  constexpr double kLeastGain = 1.02;  // Less is within the noise of two timings.
  constexpr std::int64_t kFewTrials = 20;
  if (gain(summary).value_or(kLeastGain) >= kLeastGain) return std::nullopt;
  const std::int64_t enough = std::min(kFewTrials, summary.space.configs.value_or(kFewTrials));
  return trial_count(summary) < enough ? kBarelySearched : "no gain";
}

inline constexpr std::string_view kFasterThanCopy =
    "A kernel can beat the copy if it mostly reads, keeps data in the cache, or streams its "
    "stores.";

// Calls `visit(name, count)` for each kind of failure that the task has seen.
void for_each_failure(const TaskSummary& summary, const auto& visit) {
  for (std::size_t i = 0; i < kStatusNames.size(); ++i) {
    if (static_cast<Status>(i) != Status::correct && summary.counts[i] > 0) {
      visit(kStatusNames[i], summary.counts[i]);
    }
  }
}

// A task's key without its generator. It refers to the summary.
using ProblemOnDevice = std::tuple<std::string_view, std::string_view, std::string_view,
                                   std::string_view, std::string_view, std::string_view, int>;

inline ProblemOnDevice problem_on_device(const TaskSummary& summary) {
  const TaskKey& key = summary.task.key;
  return {key.problem, key.meaning, key.device, key.arch, key.backend, key.cache, key.units};
}

// Of those figures that are there.
class GeometricMean {
 public:
  void add(std::optional<double> value) {
    if (!(value > 0)) return;
    sum_ += std::log(*value);
    ++count_;
  }
  std::optional<double> mean() const {
    return count_ > 0 ? std::optional(std::exp(sum_ / count_)) : std::nullopt;
  }

 private:
  double sum_ = 0;
  double count_ = 0;
};

}  // namespace warpfold
