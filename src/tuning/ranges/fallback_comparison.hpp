#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "tuning/device_group.hpp"
#include "tuning/ranges/range_fallbacks.hpp"

// Times a range's kernels against the fallbacks, region by region, to find where each may serve.
// Most timings use a warm cache, which is quick and shows a kernel's overheads most. But a kernel
// can win with a warm cache and lose badly with a cold one, so those that pass are also timed in
// the cache mode that is tuned.
namespace warpfold {

// One kernel's times over the fallback's.
struct RegionRatios {
  std::vector<double> warm;  // At each of the region's shapes.
  double as_tuned = 1;       // In the cache mode that is tuned.
};

// The kernel that should serve a region, or nothing for the fallback. It must be faster in the
// cache mode that is tuned, and with a warm cache nowhere slower by more than noise.
std::optional<std::size_t> choose_for_region(std::span<const RegionRatios> kernels);

class FallbackComparison {
 public:
  FallbackComparison(const Job& job, Cache cache);  // The job must have `shapes`.

  // The fallback's time over the candidate's at a sample shape. It is infinite if no fallback runs
  // there, and absent if the timing failed. Thread-safe.
  std::optional<double> speedup_at(const TuningTask& point, const Candidate& candidate,
                                   DeviceGroup& group);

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
  bool time_at(const Extents& shape, Cache cache, const std::vector<KernelName>& names,
               DeviceGroup& group);
  std::vector<Outcome> compare(const Comparison& comparison, DeviceGroup& group) const;

  const Job& job_;
  const ShapeRange& shapes_;
  const Cache cache_;
  RangeFallbacks fallbacks_;
  std::vector<RangeRegion> regions_;
  std::map<KernelName, std::optional<Candidate>> kernels_;
  // Each kernel's time over the fallback's. Large regions share their shapes.
  std::map<std::tuple<Extents, Cache, KernelName>, double> ratios_;
};

}  // namespace warpfold
