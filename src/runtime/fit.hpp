#pragma once

#include <optional>
#include <string>

#include "problem/plan.hpp"

// Adapts a problem to a plan that was compiled for more dims.
namespace warpfold {

// Binding drops dims of size 1 and merges others, so a plan may have more dims than a problem that
// it can run. This pads the problem with dims of size 1 so that the plan's guard accepts it. If no
// padding does, it returns nothing and puts the reason in `refusal`.
std::optional<Problem> fit(const Plan& plan, const Signature& signature, const Problem& problem,
                           std::string& refusal);

}  // namespace warpfold
