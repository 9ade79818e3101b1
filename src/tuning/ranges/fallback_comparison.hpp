#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tuning/device_group.hpp"
#include "tuning/ranges/range_fallbacks.hpp"

// Times a range's kernels against the fallbacks, region by region, to find where each may serve.
// The timings use a warm cache, which is quick and shows a kernel's overheads most.
namespace warpfold {

// One kernel's times over the fallback's.
struct RegionRatios {
  double at_sample = 1;           // At the nearest sample shape, in the cache mode that was tuned.
  std::vector<double> in_region;  // At each of the region's shapes.
};

// The kernel that should serve a region, or nothing for the fallback. It must be faster at the
// sample shape, faster in the region as a whole, and nowhere in it slower by more than noise.
std::optional<std::size_t> choose_for_region(std::span<const RegionRatios> kernels);

class FallbackComparison {
 public:
  explicit FallbackComparison(const Job& job);  // It must have `shapes`.

  // The fallback's time over the candidate's at a sample shape. It is infinite if no fallback runs
  // there, and absent if the timing failed. Thread-safe.
  std::optional<double> speedup_at(const TuningTask& point, const Candidate& candidate,
                                   DeviceGroup& group, Cache cache);

  // Gives the set its regions. They keep their results from `earlier` where that kernel is still in
  // the set, and the rest are not measured. There is a summary for each sample shape.
  void list_regions(KernelSet& kernel_set, const std::vector<KernelSet::Region>& earlier,
                    const std::vector<TaskSummary>& summaries) const;

  // Measures the regions that have no result, and then, if `all` is set, the others. It stops at
  // the deadline. `begin` is told how many are done, and of how many.
  void measure(KernelSet& kernel_set, const std::vector<TaskSummary>& summaries, bool all,
               DeviceGroup& group, Moment deadline,
               const std::function<void(std::size_t, std::size_t)>& begin);

  // Roughly what measuring every region takes, if the last sample shape runs in this time.
  Seconds estimate(double sample_us) const;

 private:
  using KernelName = std::pair<TaskId, std::string>;  // Its home and its config.

  void measure_region(const RangeRegion& planned, KernelSet::Region& region,
                      const KernelSet& kernel_set, const std::vector<TaskSummary>& summaries,
                      DeviceGroup& group);
  const std::optional<Candidate>& compiled(const KernelName& name,
                                           const std::vector<TaskSummary>& summaries,
                                           CompilerPool& compilers);
  bool time_at(const Extents& shape, const std::vector<KernelName>& names, DeviceGroup& group);
  std::vector<Outcome> compare(const Comparison& comparison, DeviceGroup& group) const;

  const Job& job_;
  const ShapeRange& shapes_;
  RangeFallbacks fallbacks_;
  std::vector<RangeRegion> regions_;
  std::map<KernelName, std::optional<Candidate>> kernels_;
  // Each kernel's time over the fallback's. Large regions share their shapes.
  std::map<std::pair<Extents, KernelName>, double> ratios_;
};

}  // namespace warpfold
