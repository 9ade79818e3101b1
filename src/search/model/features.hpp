#pragma once

#include <Eigen/Core>
#include <vector>

#include "search/model/settings.hpp"
#include "space/table.hpp"

// Turns configs into the feature vectors that the Gaussian process works on.
namespace warpfold {

// Each matrix has a row for each config.
struct Features {
  // The distance between two configs in a column is the difference of their values, capped at 1.
  Eigen::MatrixXf coordinates;
  Eigen::ArrayXd weights;     // How much each column is thought to matter, before any trial.
  Eigen::MatrixXf estimates;  // Relative speeds from 0 to 1; see make_estimates.
  Eigen::VectorXf expected;   // The prior mean of each config.
};

Features make_features(const ConfigTable& table, Eigen::MatrixXf estimates,
                       const ModelSettings& settings);

}  // namespace warpfold
