#pragma once

#include <vector>

#include "space/rules.hpp"

namespace warpfold {

// Applies the operator file's [space] table: its lists replace `domains`, and the result has a rule
// for each list and each constraint. Throws InputError, by line and column.
std::vector<Rule> apply_declared_space(const Demands& demands, Domains& domains);

}  // namespace warpfold
