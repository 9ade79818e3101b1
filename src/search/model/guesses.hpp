#pragma once

#include <Eigen/Core>
#include <vector>

#include "search/strategy.hpp"

namespace warpfold {

// A column of relative speeds for the table's penalties, if it has any, and one for each prior,
// with a model's word where the prior has none.
Eigen::MatrixXf make_guesses(const ConfigTable& table, const std::vector<Prior>& priors);

}  // namespace warpfold
