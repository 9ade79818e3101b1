#pragma once

#include "kernels/provider.hpp"
#include "log/log.hpp"

// Writes and reads recipes. A recipe is what the log stores so that a task's configs can be
// compiled again: the operator's file, the problem and the target. Logs outlive releases, so its
// JSON may only gain fields, and a missing field takes its default.
namespace warpfold {

Recipe make_recipe(const KernelSpace& space);

// These throw InputError for a damaged recipe. The problem gets the signature's default scalars,
// since no kernel's code depends on them.
KernelSpace load_recipe(const Recipe& recipe);
Provider read_provider(const Recipe& recipe);
Problem read_problem(const Recipe& recipe, const Signature& signature);
Target read_target(const Recipe& recipe);

}  // namespace warpfold
