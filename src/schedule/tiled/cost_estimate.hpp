#pragma once

#include "schedule/roofline.hpp"
#include "schedule/tiled/geometry.hpp"

// Estimates the work of a tiled schedule without compiling it.
namespace warpfold {

Roofline tiled_work(const TiledGeometry& geometry);

}  // namespace warpfold
