#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "devices/device.hpp"
#include "problem/plan.hpp"

// Turns a plan and a problem into concrete launches, with their grid sizes and arguments.
namespace warpfold {

// What every device's allocations are aligned to.
inline constexpr std::int64_t kBufferAlignment = 256;

// How far into an allocation to put a tensor's lowest byte, so that its origin is aligned to
// Layout::alignment and no more. A fully aligned tensor's origin is aligned to kBufferAlignment.
std::int64_t leading_bytes(const Layout& layout);

// The plan's launches, except those with no blocks. `origins` has an entry for each of the
// problem's tensors, and `scratch` must hold Plan::scratch_bytes.
std::vector<Dispatch> make_dispatches(const Plan& plan, const Problem& problem,
                                      std::span<const Pointer> origins, Pointer scratch);

}  // namespace warpfold
