#include "tuning/ranges/kernel_set.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "tuning/ranges/choose_kernels.hpp"

namespace warpfold {
namespace {

// "m=5..16 n=17..24", with the indices whose sizes differ within the range.
std::string region_label(const Signature& signature, const KernelSet::Region& region,
                         const std::vector<KernelSet::Region>& all) {
  std::vector<std::string> words;
  for (std::size_t i = 0; i < region.least.size(); ++i) {
    if (all.front().least[i] == all.back().most[i]) continue;
    words.push_back(fmt::format("{}={}", signature.indices[i], region.least[i]));
    if (region.most[i] > region.least[i]) words.back() += fmt::format("..{}", region.most[i]);
  }
  return fmt::to_string(fmt::join(words, " "));
}

}  // namespace

std::optional<KernelSet> find_kernel_set(const Log& log, const std::string& range,
                                         const std::set<TaskId>& points) {
  for (KernelSet& kernel_set : log.kernel_sets_at({*points.begin()})) {
    std::set<TaskId> own;
    for (const KernelSet::Timing& timing : kernel_set.timings) own.insert(timing.point);
    if (kernel_set.label == range && own == points) return std::move(kernel_set);
  }
  return std::nullopt;
}

std::size_t count_kernels(const KernelSet& kernel_set) {
  std::set<std::pair<TaskId, std::string>> kernels;
  for (const KernelSet::Timing& timing : kernel_set.timings)
    kernels.emplace(timing.home, timing.config);
  return kernels.size();
}

bool has_every_fallback_time(const KernelSet& kernel_set) {
  return std::ranges::all_of(kernel_set.timings, [&](const KernelSet::Timing& timing) {
    return kernel_set.fallback_us.contains(timing.point);
  });
}

bool has_unmeasured_region(const KernelSet& kernel_set) {
  return std::ranges::any_of(kernel_set.regions,
                             [](const KernelSet::Region& region) { return !region.speedup; });
}

RangeResult read_kernel_set(const Signature& signature, const KernelSet& kernel_set,
                            const std::vector<TaskSummary>& summaries) {
  const auto position = [&](TaskId task) {
    return std::ranges::find(summaries, task, &TaskSummary::id) - summaries.begin();
  };
  std::map<std::pair<std::size_t, std::string>, std::size_t> numbers;  // By home and config.
  for (const KernelSet::Timing& timing : kernel_set.timings)
    numbers[{position(timing.home), timing.config}];
  RangeResult range_result{.noisy = kernel_set.noisy};
  for (auto& [kernel, number] : numbers) {
    number = range_result.kernels.size();
    range_result.kernels.push_back({kernel.second, summaries[kernel.first].task.label});
  }
  for (const TaskSummary& summary : summaries) {
    range_result.points.push_back({.summary = summary, .best_us = kCannotServe});
  }
  for (const KernelSet::Timing& timing : kernel_set.timings) {
    RangeResult::Point& point = range_result.points[position(timing.point)];
    point.best_us = std::min(point.best_us, timing.time_us);
    if (timing.rank > 0) continue;
    point.kernel = numbers.at({position(timing.home), timing.config});
    point.time_us = timing.time_us;
    // If the default itself serves the point, use one time for both, or noise would show as a gain.
    if (const std::optional<Trial>& untuned = point.summary.default_trial) {
      point.default_us =
          untuned->config == timing.config ? timing.time_us : untuned->outcome.time_us;
    }
  }
  std::erase_if(range_result.points,
                [](const RangeResult::Point& point) { return point.time_us == 0; });
  for (const KernelSet::Region& region : kernel_set.regions) {
    range_result.regions.push_back(
        {region_label(signature, region, kernel_set.regions),
         region.config.empty() ? std::nullopt
                               : std::optional(numbers.at({position(region.home), region.config})),
         region.speedup});
  }
  return range_result;
}

}  // namespace warpfold
