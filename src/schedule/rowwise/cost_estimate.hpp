#pragma once

#include "schedule/rowwise/geometry.hpp"

// The analytical cost model of the row-wise schedules. It ranks configs before any is timed, and so
// picks the default schedule.
namespace warpfold {

// An estimate of the schedule's time, as a multiple of a plain copy's.
double estimate_cost(const Geometry& geometry);

}  // namespace warpfold
