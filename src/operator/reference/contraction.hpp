#pragma once

#include "operator/reference/walk.hpp"

// The reference for a large sum of products whose factors each lack some kept index, as in a matrix
// product. It evaluates each factor once for a block of outputs, and finds the values and their
// bounds as further matrix products. That is some 20 times as fast as evaluating every term.
namespace warpfold::reference {

// With fewer terms in all, the usual way is quick enough.
inline constexpr double kLeastContractionTerms = 1 << 22;

// Fills in the reduction's results. Returns false if it is not of that form, or is small.
bool reduce_contraction(Context<double>& context, NodeId reduction);

}  // namespace warpfold::reference
