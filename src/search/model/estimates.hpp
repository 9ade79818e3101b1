#pragma once

#include <Eigen/Core>
#include <vector>

#include "search/model/settings.hpp"
#include "search/strategy.hpp"

// Estimates each config's speed before any trial, to give the model a place to start.
namespace warpfold {

// Returns relative speeds from 0 to 1, with a row for each config. There is one column for the
// table's cost estimates, if it has any, and one for each prior. A Gaussian process fills the gaps
// in a prior.
Eigen::MatrixXf make_estimates(const ConfigTable& table, const std::vector<Prior>& priors,
                               const ModelSettings& settings);

}  // namespace warpfold
