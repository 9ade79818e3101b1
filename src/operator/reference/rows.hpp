#pragma once

#include "operator/reference/walk.hpp"

namespace warpfold::reference {

// Evaluates a reduction for all of its rows, into Context::reduced. For a user's reducer, that
// fills the other values of its tuple too. It uses all cores, however few the rows, and its results
// do not depend on how many there are.
template <typename Real>
void reduce_rows(Context<Real>& context, NodeId reduction);

}  // namespace warpfold::reference
