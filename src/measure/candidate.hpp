#pragma once

#include "devices/binary.hpp"
#include "problem/plan.hpp"

namespace warpfold {

// A compiled schedule.
struct Candidate {
  Plan plan;
  Binary binary;
};

}  // namespace warpfold
