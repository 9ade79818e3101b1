#pragma once

#include <Eigen/Core>
#include <vector>

#include "search/model/features.hpp"

// A Gaussian process over configs. It models a config's value as a constant, plus a weighted sum of
// the speed estimates, plus a short-range ("narrow") and a long-range ("broad") part whose
// correlations fall exponentially with distance, plus noise.
namespace warpfold {

// The rows of Features for some configs.
struct Points {
  Points(const Features& features, const std::vector<ConfigId>& configs);
  Eigen::Index size() const { return coordinates.rows(); }

  Eigen::MatrixXf coordinates;
  Eigen::MatrixXf estimates;
  Eigen::VectorXf expected;  // The prior mean.
};

// The data and progress of one fit of the covariance's hyperparameters. A few steps are enough,
// since each fit starts where the last one ended.
struct HyperparameterFit {
  static constexpr int kSteps = 8;

  HyperparameterFit(const Features& features, const std::vector<ConfigId>& configs,
                    Eigen::VectorXd outcomes);
  bool is_over() const { return steps == kSteps; }

  Points points;
  Eigen::VectorXd values;
  int steps = 0;
  Eigen::ArrayXd step_sizes;  // For each parameter, the size and the direction of its last step.
  Eigen::ArrayXd signs;
};

class Covariance {
 public:
  explicit Covariance(const Features& features);

  // Takes one step of the fit, moving the length scales, the amplitude and the noise towards their
  // most probable values.
  void learn(HyperparameterFit& fit);

  Eigen::VectorXf between(const Points& many, const Points& other, Eigen::Index row) const;
  Eigen::ArrayXf variances(const Points& points) const;
  double noise() const;

  // The posterior mean of every config, given the values of the `known` ones.
  Eigen::VectorXf interpolate(const Features& features, const Points& known,
                              const Eigen::VectorXd& values) const;

 private:
  double variance() const;
  Eigen::ArrayXf distances(const Points& many, const Points& other, Eigen::Index row) const;
  Eigen::ArrayXd gradient(const Points& points, const Eigen::VectorXd& values) const;

  // The initial and the current hyperparameters, as logarithms: each coordinate's weight, then the
  // narrow part's variance, then the noise as a fraction of that.
  Eigen::ArrayXd start_;
  Eigen::ArrayXd logs_;
  Eigen::ArrayXf weights_;  // Of the coordinates, from `logs_`.
  Eigen::MatrixXf slopes_;  // The covariance of the estimates' weights.
};

// The posterior over a fixed set of candidates. Its variance depends only on which configs were
// tried and not on their values, so a trial can be added as soon as it is proposed. For each
// candidate, that costs time linear in the number of earlier trials.
class Posterior {
 public:
  Posterior(const Features& features, Covariance covariance, std::vector<ConfigId> candidates,
            Eigen::Index most_trials);

  void add(ConfigId config);
  const std::vector<ConfigId>& trials() const { return trials_; }
  const std::vector<ConfigId>& candidates() const { return candidates_; }
  const Covariance& covariance() const { return covariance_; }

  // The candidates' means, given a value for each trial. A NaN marks a pending trial, which is
  // taken to equal its prediction.
  Eigen::ArrayXf means(const Eigen::VectorXd& values) const;
  // The same for a quantity whose prior mean is 0, such as whether a config fails.
  Eigen::ArrayXf departures(const Eigen::VectorXd& values) const;
  Eigen::ArrayXf deviations() const { return variances_.max(1e-8F).sqrt(); }

 private:
  const Features& features_;
  Covariance covariance_;
  std::vector<ConfigId> candidates_;
  std::vector<ConfigId> trials_;
  Points candidate_points_;
  Points trial_points_;     // Preallocated for `most_trials`.
  Eigen::MatrixXd factor_;  // The transposed Cholesky factor of the trials' covariance.
  // The candidates' covariance with the trials, solved against the factor.
  Eigen::MatrixXf projected_;
  Eigen::ArrayXf variances_;
};

}  // namespace warpfold
