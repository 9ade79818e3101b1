#pragma once

#include "api/work.hpp"

// Turns the graph file of --graph into an operator's inputs.
namespace warpfold {

// Fills the inputs that the graph supplies, which it recognises by their roles, and adds the
// graph's sizes to the request. If the file has no edge values, an optional input for them is left
// out, and a required one is all ones if `needs_values`. Throws InputError.
void add_graph(const Signature& signature, const tuning::Problem& asked, bool needs_values,
               ProblemRequest& request, GivenInputs& given, const Note& note);

}  // namespace warpfold
