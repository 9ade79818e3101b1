#pragma once

#include <span>

#include "tuning/ranges/sample_shapes.hpp"
#include "tuning/tune.hpp"

// Decides how many sample shapes each shape range of a workload gets.
namespace warpfold {

// Returns the sample shapes of each range: those that an earlier run logged, or else as many as the
// time budget allows. `exact` is the number of exact problems that share the budget.
std::vector<std::vector<Problem>> plan_sample_shapes(
    std::span<const ShapeRange> ranges, std::size_t exact, const Machine& machine,
    const TuneSettings& settings, const std::function<void(std::string_view)>& note);

}  // namespace warpfold
