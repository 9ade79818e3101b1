#pragma once

#include <vector>

#include "base/error.hpp"
#include "schedule/rowwise/rules.hpp"

namespace warpfold {

// Gives an error from `parse` the place of the text that it read.
auto at_place(const Snippet& snippet, std::size_t offset, const auto& parse) {
  try {
    return parse();
  } catch (const InputError& error) {
    snippet.fail_at(offset, error.what());
  }
}

// Applies the operator file's [space] table: its lists replace `domains`, and the result has a rule
// for each list and each constraint. Throws InputError, by line and column.
std::vector<Rule> apply_declared_space(const StageProfile& profile, Domains& domains);

}  // namespace warpfold
