#pragma once

#include "deploy/contraction.hpp"
#include "deploy/fallbacks.hpp"

namespace warpfold {

// The fallbacks for each class of batch and each usual layout, the most particular first.
std::vector<Fallback> contraction_fallbacks(const Signature& signature,
                                            const Contraction& contraction,
                                            const TensorTypes& types, bool gpu);

// The size of each index in a typical problem of a few rows.
Extents usual_sizes(const Signature& signature, const Contraction& contraction);

}  // namespace warpfold
