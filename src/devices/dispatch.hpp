#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "devices/device.hpp"
#include "problem/plan.hpp"

namespace warpfold {

// What every device's allocations are aligned to.
inline constexpr std::int64_t kBufferAlignment = 256;

// How far into an allocation a tensor's lowest byte must lie for its origin to be aligned to
// exactly Layout::alignment, or to kBufferAlignment if that is full.
std::int64_t leading_bytes(const Layout& layout);

// The launches of a plan, less those that have no blocks. `origins` has an entry for each of the
// problem's tensors, and `scratch` has room for Plan::scratch_bytes.
std::vector<Dispatch> make_dispatches(const Plan& plan, const Problem& problem,
                                      std::span<const Pointer> origins, Pointer scratch);

}  // namespace warpfold
