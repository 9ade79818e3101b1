#pragma once

#include "schedule/rowwise/geometry.hpp"

namespace warpfold {

// A guess at how many times longer than a plain copy the schedule takes.
double estimate_cost(const Geometry& geometry);

}  // namespace warpfold
