#include "tuning/ranges/sampling_plan.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kernels/task.hpp"
#include "tuning/ranges/kernel_set.hpp"

namespace warpfold {
namespace {

using Points = std::vector<Problem>;

constexpr std::size_t kMostPoints = 56;

// The least time on one device that makes a sample shape worth tuning.
constexpr Seconds kLeastPointTime{6};

// Prefers sample shapes that are in the log, so that their trials are reused. An interrupted run
// has logged only some of its shapes, which may by chance form a whole coarser grid. So a logged
// grid with no kernel set is taken only if it has more logged shapes than `wanted`.
Points prefer_logged(const ShapeRange& shapes, Points wanted, MostWork most_work, const Log& log,
                     TaskKey key) {
  const auto logged = [&](const Points& points) {
    std::set<TaskId> tasks;
    for (const Problem& point : points) {
      key.problem = point.key();
      if (const std::optional<TaskId> task = log.find_task(key)) tasks.insert(*task);
    }
    return tasks;
  };
  for (Points& points : list_sample_shape_sets(shapes, kMostPoints, most_work)) {
    const std::set<TaskId> tasks = logged(points);
    if (tasks.size() < points.size()) continue;
    if (find_kernel_set(log, shapes.label, tasks)) return std::move(points);
    if (tasks.size() > logged(wanted).size()) wanted = std::move(points);
  }
  return wanted;
}

}  // namespace

std::vector<Points> plan_sample_shapes(std::span<const ShapeRange> ranges, std::size_t exact,
                                       const Machine& machine, const TuneSettings& settings,
                                       const std::function<void(std::string_view)>& note) {
  const MostWork most_work = most_sample_work(machine.device->is_cpu);
  std::vector<Points> plans;
  std::vector<std::tuple<std::size_t, double, std::size_t>> by_size;
  for (const ShapeRange& shapes : ranges) {
    const Points& points = plans.emplace_back(choose_sample_shapes(shapes, kMostPoints, most_work));
    by_size.emplace_back(points.size(), shapes.count * static_cast<double>(points.back().bytes()),
                         by_size.size());
  }
  std::ranges::sort(by_size);

  // Ranges with few shapes go first, so that what they leave of the budget goes to the others.
  // Among equals, the one that moves the most bytes goes last and gets the remainder.
  const auto cards = static_cast<double>(machine.cards.size());
  const auto weight = static_cast<double>(kRangeCost * ranges.size());
  double left = settings.seconds ? *settings.seconds / kLeastPointTime * cards * weight /
                                       (weight + static_cast<double>(exact))
                                 : static_cast<double>(kMostPoints * ranges.size());
  for (std::size_t done = 0; const auto& [size, bytes, r] : by_size) {
    const ShapeRange& shapes = ranges[r];
    const double share = std::max(left / static_cast<double>(ranges.size() - done++), 1.0);
    if (share < static_cast<double>(size)) {
      plans[r] = choose_sample_shapes(shapes, static_cast<std::size_t>(share), most_work);
    }
    const std::size_t affordable = plans[r].size();
    if (std::error_code error; std::filesystem::exists(settings.log, error)) {
      const KernelSpace space(shapes.op, plans[r].front(), machine.target);
      plans[r] = prefer_logged(shapes, plans[r], most_work, Log::open_for_writing(settings.log),
                               make_task(space, {}, machine, settings.cache).key);
    }
    if (plans[r].size() < affordable) {
      note(fmt::format(
          "{} {} resumes at the points that the log has; another --db would get {}, not {}",
          shapes.op->signature().name, shapes.label, affordable, plans[r].size()));
    }
    left -= static_cast<double>(std::min(affordable, plans[r].size()));
  }
  return plans;
}

}  // namespace warpfold
