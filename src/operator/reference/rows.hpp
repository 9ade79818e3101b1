#pragma once

#include "operator/reference/walk.hpp"

// Runs the reference's reductions over all their rows, in parallel.
namespace warpfold::reference {

// Stores the results in Context::reduced. For a user's reducer, it fills in every value of the
// tuple. It uses all cores, however few the rows, and the results do not depend on the number of
// cores.
template <typename Real>
void reduce_rows(Context<Real>& context, NodeId reduction);

}  // namespace warpfold::reference
