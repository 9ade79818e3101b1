#pragma once

#include <functional>

#include "lowering/addressing.hpp"

// Decides at run time whether a CPU kernel with symbolic sizes uses non-temporal stores.
//
// They were chosen for one size. For a small output they only evict it from the cache, and in a
// cache line that ordinary stores share, as at the end of a ragged row, they cost hundreds of
// cycles.
namespace warpfold::lowering {

// Calls `emit` with the context's hints, or with none for stores, or with each in one arm of a
// branch. Vectors lie along the last of `dims`.
void stream_where_it_pays(const Context& c, const std::vector<int>& dims,
                          const std::function<void(CacheHints)>& emit);

}  // namespace warpfold::lowering
