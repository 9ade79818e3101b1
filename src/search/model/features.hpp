#pragma once

#include <Eigen/Core>
#include <vector>

#include "space/table.hpp"

namespace warpfold {

// How the model sees configs. Each matrix has a row for each config.
struct Features {
  // Two configs are as far apart in a column as its values are, but at most 1.
  Eigen::MatrixXf coordinates;
  Eigen::ArrayXd weights;    // How much each column is thought to matter, before any trial.
  Eigen::MatrixXf guesses;   // Of relative speed, from 0 to 1: a column for each source.
  Eigen::VectorXf expected;  // Of each config, before any trial.
};

Features make_features(const ConfigTable& table, Eigen::MatrixXf guesses);

}  // namespace warpfold
