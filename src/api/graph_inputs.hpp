#pragma once

#include "api/work.hpp"

namespace warpfold {

// Fills the inputs that --graph supplies, which it knows by their roles, and adds the graph's sizes
// to the request. If the file has no values, an optional input for them is left out, and another is
// all ones if `needs_values`. Throws InputError.
void add_graph(const Signature& signature, const tuning::Problem& asked, bool needs_values,
               ProblemRequest& request, GivenInputs& given, const Note& note);

}  // namespace warpfold
