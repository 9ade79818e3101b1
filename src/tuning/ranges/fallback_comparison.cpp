#include "tuning/ranges/fallback_comparison.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "measure/inputs.hpp"
#include "problem/distance.hpp"
#include "space/configs.hpp"

namespace warpfold {
namespace {

// Two timings of one kernel differ by about this ratio.
constexpr double kNoiseRatio = 1.05;

// In ranking kernels, the cache mode that is tuned counts so many times as much as a warm cache.
constexpr double kTunedWeight = 3;

constexpr std::size_t kKernelsPerRegion = 4;  // The fastest at its nearest sample shape.

constexpr double kSampleShapeSeconds = 0.15;
constexpr double kRegionKernelSeconds = 0.007;  // For each kernel, at each shape.

// No reference is needed here, so a shape may have more points than a sample shape.
constexpr std::int64_t kPointsOverSample = 8;

// What one shape of a region costs: a fixed part, and so many runs of a kernel.
constexpr Seconds kShapeOverhead{0.04};
constexpr Seconds kColdShapeOverhead{0.2};
constexpr double kRunsPerShape = 30;

double mean_log(const std::vector<double>& ratios) {
  double sum = 0;
  for (const double ratio : ratios) sum += std::log(ratio);
  return sum / static_cast<double>(ratios.size());
}

}  // namespace

std::optional<std::size_t> choose_for_region(std::span<const RegionRatios> kernels) {
  std::optional<std::size_t> chosen;
  double least = 0;
  for (std::size_t k = 0; k < kernels.size(); ++k) {
    const auto& [warm, as_tuned] = kernels[k];
    if (as_tuned >= 1 || std::ranges::max(warm) > kNoiseRatio) continue;
    if (const double score = mean_log(warm) + kTunedWeight * std::log(as_tuned); score < least) {
      chosen = k;
      least = score;
    }
  }
  return chosen;
}

FallbackComparison::FallbackComparison(const Job& job, Cache cache)
    : job_(job),
      shapes_(job.shapes.value()),
      cache_(cache),
      fallbacks_(shapes_, job.points.front().space) {
  MostWork most_work = most_sample_work(job.points.front().device.is_cpu);
  most_work.points *= kPointsOverSample;
  // Narrower types are computed in 32 bits.
  const KernelSpace& space = job.points.front().space;
  const int lane_bytes = std::max(size_of(space.problem().dtype), size_of(DType::f32));
  const int lanes = std::max(space.target().vector_bytes / lane_bytes, 1);
  regions_ = divide_range(shapes_, fallbacks_.ends(), lanes, most_work);
}

// Any sample shape's worker will do, since a comparison brings its own problem. The last has the
// longest timeout.
std::vector<Outcome> FallbackComparison::compare(const Comparison& comparison,
                                                 DeviceGroup& group) const {
  std::vector<Outcome> outcomes;
  group.with_worker(job_.points.back(),
                    [&](Worker& worker) { outcomes = worker.compare(comparison); });
  return outcomes;
}

std::optional<double> FallbackComparison::speedup_at(const TuningTask& point,
                                                     const Candidate& candidate,
                                                     DeviceGroup& group) {
  const Extents shape = shape_within(shapes_, point.task.sizes);
  const std::optional<Comparison::Entry> fallback = fallbacks_.at(shape, group.compilers());
  if (!fallback) return HUGE_VAL;
  const std::optional<Comparison::Entry> tuned = fit_to_shape(candidate, shapes_, shape);
  if (!tuned) return 1;  // A bundle would run the fallback there too.
  const std::vector<Outcome> outcomes =
      compare({{*fallback, *tuned}, cache_, kSampleShapeSeconds}, group);
  if (!outcomes[0].time_us || !outcomes[1].time_us) return std::nullopt;
  return *outcomes[0].time_us / *outcomes[1].time_us;
}

void FallbackComparison::list_regions(KernelSet& kernel_set,
                                      const std::vector<KernelSet::Region>& earlier,
                                      const std::vector<TaskSummary>& summaries) const {
  std::vector<KernelSet::Region> regions;
  for (const RangeRegion& planned : regions_) {
    const auto nearest = std::ranges::min_element(summaries, {}, [&](const TaskSummary& summary) {
      return std::pair(
          std::ranges::count(kernel_set.timings, summary.id, &KernelSet::Timing::point) == 0,
          size_distance(summary.task.sizes, planned.middle, shapes_.op->signature().reduced));
    });
    KernelSet::Region& region =
        regions.emplace_back(planned.limits.least, planned.limits.most, nearest->id);
    const auto old = std::ranges::find_if(earlier, [&](const KernelSet::Region& each) {
      return std::tie(each.least, each.most, each.point) ==
             std::tie(region.least, region.most, region.point);
    });
    if (old == earlier.end()) continue;
    const auto is_its_kernel = [&](const KernelSet::Timing& timing) {
      return std::tie(timing.point, timing.home, timing.config) ==
             std::tie(old->point, old->home, old->config);
    };
    if (old->config.empty() || std::ranges::any_of(kernel_set.timings, is_its_kernel))
      region = *old;
  }
  kernel_set.regions = std::move(regions);
}

// The regions of the sample shapes come first, since their kernels suit them best. Then the
// quickest do, so that a short budget reaches as many as it can.
void FallbackComparison::measure(KernelSet& kernel_set, const std::vector<TaskSummary>& summaries,
                                 bool all, DeviceGroup& group, Moment deadline,
                                 const std::function<void(std::size_t, std::size_t)>& begin) {
  std::vector<std::tuple<bool, bool, double, std::size_t>> order;
  for (std::size_t r = 0; r < regions_.size(); ++r) {
    const KernelSet::Region& region = kernel_set.regions[r];
    if ((region.speedup && !all) || !kernel_set.fallback_us.contains(region.point)) continue;
    const Task& sample = std::ranges::find(summaries, region.point, &TaskSummary::id)->task;
    order.emplace_back(region.speedup.has_value(),
                       !regions_[r].limits.contain(shapes_.op->signature(), sample.sizes),
                       regions_[r].points, r);
  }
  std::ranges::sort(order);
  try {
    for (std::size_t done = 0; done < order.size() && now() < deadline; ++done) {
      begin(done, order.size());
      const std::size_t r = std::get<3>(order[done]);
      measure_region(regions_[r], kernel_set.regions[r], kernel_set, summaries, group);
    }
  } catch (const OutOfTime&) {
    return;  // The regions that were measured keep their results.
  }
}

void FallbackComparison::measure_region(const RangeRegion& planned, KernelSet::Region& region,
                                        const KernelSet& kernel_set,
                                        const std::vector<TaskSummary>& summaries,
                                        DeviceGroup& group) {
  std::vector<KernelName> names;
  std::vector<RegionRatios> ratios;
  for (const KernelSet::Timing& timing : kernel_set.timings) {
    if (timing.point != region.point || names.size() == kKernelsPerRegion) continue;
    const KernelName name(timing.home, timing.config);
    const std::optional<Candidate>& candidate = compiled(name, summaries, group.compilers());
    const auto runs = [&](const Extents& shape) {
      return fit_to_shape(*candidate, shapes_, shape).has_value();
    };
    if (!candidate || !std::ranges::all_of(planned.shapes, runs)) continue;
    names.push_back(name);
    ratios.emplace_back();
  }
  for (const Extents& shape : planned.shapes) {
    if (!time_at(shape, Cache::warm, names, group)) return;
    // A kernel that is slower at one shape need not be timed at the next.
    for (auto k = std::ssize(names); k-- > 0;) {
      if (ratios[k].warm.emplace_back(ratios_.at({shape, Cache::warm, names[k]})) <= kNoiseRatio)
        continue;
      names.erase(names.begin() + k);
      ratios.erase(ratios.begin() + k);
    }
  }
  const Extents& inner = planned.shapes[std::min<std::size_t>(1, planned.shapes.size() - 1)];
  if (!time_at(inner, cache_, names, group)) return;
  for (std::size_t k = 0; k < names.size(); ++k) {
    ratios[k].as_tuned = cache_ == Cache::warm ? std::exp(mean_log(ratios[k].warm))
                                               : ratios_.at({inner, cache_, names[k]});
  }
  const std::optional<std::size_t> chosen = choose_for_region(ratios);
  std::tie(region.home, region.config) = chosen ? names[*chosen] : KernelName();
  region.speedup = chosen ? 1 / ratios[*chosen].as_tuned : 1;
}

const std::optional<Candidate>& FallbackComparison::compiled(
    const KernelName& name, const std::vector<TaskSummary>& summaries, CompilerPool& compilers) {
  if (const auto known = kernels_.find(name); known != kernels_.end()) return known->second;
  const auto home = std::ranges::find(summaries, name.first, &TaskSummary::id) - summaries.begin();
  const KernelSpace& space = job_.points[home].space;
  Compiled built = compilers.compile(space, parse_logged(space, name.second));
  return kernels_[name] = std::move(built.candidate);
}

// Returns false if the timing fails. A kernel's ratio is 0 where no fallback runs.
bool FallbackComparison::time_at(const Extents& shape, Cache cache,
                                 const std::vector<KernelName>& names, DeviceGroup& group) {
  std::vector<KernelName> untimed = names;
  std::erase_if(untimed,
                [&](const KernelName& name) { return ratios_.contains({shape, cache, name}); });
  if (untimed.empty()) return true;
  const std::optional<Comparison::Entry> fallback = fallbacks_.at(shape, group.compilers());
  if (!fallback) {
    for (const KernelName& name : untimed) ratios_[{shape, cache, name}] = 0;
    return true;
  }
  Comparison comparison{
      {*fallback}, cache, kRegionKernelSeconds * static_cast<double>(untimed.size() + 1)};
  for (const KernelName& name : untimed)
    comparison.entries.push_back(fit_to_shape(kernels_.at(name).value(), shapes_, shape).value());
  const std::vector<Outcome> outcomes = compare(comparison, group);
  for (std::size_t k = 0; k < untimed.size(); ++k) {
    const std::optional<double> untuned = outcomes[0].time_us, tuned = outcomes[k + 1].time_us;
    if (!untuned || !tuned) return false;
    ratios_[{shape, cache, untimed[k]}] = *tuned / *untuned;
  }
  return true;
}

Seconds FallbackComparison::estimate(double sample_us) const {
  const Seconds per_point(1e-6 * sample_us /
                          static_cast<double>(count_visits(job_.points.back().space.problem())));
  Seconds all{};
  for (const RangeRegion& region : regions_) {
    all += kShapeOverhead * static_cast<double>(region.shapes.size()) +
           kRunsPerShape * region.points * per_point;
    if (cache_ == Cache::cold) all += kColdShapeOverhead;
  }
  return all;
}

}  // namespace warpfold
