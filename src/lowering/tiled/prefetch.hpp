#pragma once

#include "lowering/tiled/steps.hpp"

// Emits the software prefetches of a tiled kernel on the CPU.
namespace warpfold::lowering {

// Fetches one iteration's share of a later tile of n. `first` is where this tile begins in its
// block. The block's tiles of m each fetch a part, so that memory is busy throughout.
void prefetch_later_tile(const TiledContext& c, std::array<Expr, 2> first, Expr step);

}  // namespace warpfold::lowering
