#pragma once

#include "operator/reference/walk.hpp"

// The reference for scans, with its error bounds. They hold for a kernel that brackets a row's
// terms in any way, but keeps their order: each partial result then covers a run of neighbours.
namespace warpfold::reference {

// Stores the results in Context::reduced.
template <typename Real>
void scan_rows(Context<Real>& context, NodeId scan);

}  // namespace warpfold::reference
