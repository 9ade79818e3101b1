#pragma once

#include "space/geometry.hpp"

namespace warpfold {

// A guess at how many times longer than a plain copy the schedule takes.
double estimate_penalty(const Geometry& geometry);

}  // namespace warpfold
