#pragma once

#include <span>

#include "tuning/ranges/sample_shapes.hpp"
#include "tuning/tune.hpp"

namespace warpfold {

// The points of each of a workload's families: those that the log has from an earlier run, or else
// as many as the seconds pay for. `exact` counts the workload's other problems.
std::vector<std::vector<Problem>> plan_sample_shapes(
    std::span<const ShapeRange> ranges, std::size_t exact, const Machine& machine,
    const TuneSettings& settings, const std::function<void(std::string_view)>& note);

}  // namespace warpfold
