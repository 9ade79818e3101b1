#pragma once

#include "log/log.hpp"
#include "schedule/schedule_space.hpp"

// How the log keeps what it takes to compile a task again. Logs outlive releases, so the JSON here
// only ever gains fields, and one that is missing has its default.
namespace warpfold {

Recipe make_recipe(const Operator& op, const Problem& problem, const Target& target);
inline Recipe make_recipe(const OperatorSpace& space) {
  return make_recipe(space.op(), space.problem(), space.target());
}
Use make_use(const OperatorSpace& space);  // Its task is left to the caller.
bool is_default(const ScalarDeclaration& scalar, double value);
std::string write_problem(const Problem& problem);

// These throw InputError for a damaged recipe. The problem's scalars are the signature's own, since
// no kernel depends on them.
Problem read_problem(const Recipe& recipe, const Signature& signature);
Target read_target(const Recipe& recipe);

}  // namespace warpfold
