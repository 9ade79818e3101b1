#pragma once

#include "devices/binary.hpp"
#include "problem/plan.hpp"

// What a compiler process produces and a worker measures.
namespace warpfold {

// A compiled schedule: its code, and how to launch it.
struct Candidate {
  Plan plan;
  Binary binary;
};

}  // namespace warpfold
