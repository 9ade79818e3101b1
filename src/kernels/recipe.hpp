#pragma once

#include "kernels/provider.hpp"
#include "log/log.hpp"

// A recipe is all that it takes to compile a task's configs again. Logs outlive releases, so the
// JSON in it only ever gains fields, and one that is missing has its default.
namespace warpfold {

Recipe make_recipe(const KernelSpace& space);

// These throw InputError for a damaged recipe. The problem's scalars are the signature's own, since
// no kernel depends on them.
KernelSpace load_recipe(const Recipe& recipe);
Provider read_provider(const Recipe& recipe);
Problem read_problem(const Recipe& recipe, const Signature& signature);
Target read_target(const Recipe& recipe);

}  // namespace warpfold
