#pragma once

#include <Eigen/Core>
#include <vector>

#include "search/model/features.hpp"

// A Gaussian process over configs. A value is a constant, plus a weighted sum of the guesses, plus
// a narrow and a broad part whose correlations fall exponentially with distance, plus noise.
namespace warpfold {

// The rows of some configs.
struct Points {
  Points(const Features& features, const std::vector<ConfigId>& configs);
  Eigen::Index size() const { return coordinates.rows(); }

  Eigen::MatrixXf coordinates;
  Eigen::MatrixXf guesses;
  Eigen::VectorXf expected;  // Before any trial.
};

// Values to learn a covariance from, and how far that has come. It is only a few steps long, since
// each lesson starts where the last one ended.
struct HyperparameterFit {
  static constexpr int kSteps = 8;

  HyperparameterFit(const Features& features, const std::vector<ConfigId>& configs,
                    Eigen::VectorXd outcomes);
  bool is_over() const { return steps == kSteps; }

  Points points;
  Eigen::VectorXd values;
  int steps = 0;
  Eigen::ArrayXd strides;  // For each parameter, the size and the direction of its last step.
  Eigen::ArrayXd signs;
};

class Covariance {
 public:
  explicit Covariance(const Features& features);

  // Moves the length scales, the amplitude and the noise a step towards the most probable ones.
  void learn(HyperparameterFit& fit);

  Eigen::VectorXf between(const Points& many, const Points& other, Eigen::Index row) const;
  Eigen::ArrayXf variances(const Points& points) const;
  double noise() const;

  // What is expected of every config, after the values of a few.
  Eigen::VectorXf interpolate(const Features& features, const Points& known,
                              const Eigen::VectorXd& values) const;

 private:
  double variance() const;
  Eigen::ArrayXf distances(const Points& many, const Points& other, Eigen::Index row) const;
  Eigen::ArrayXd gradient(const Points& points, const Eigen::VectorXd& values) const;

  // Logarithms: of each coordinate's weight, then of the narrow part's variance, then of the
  // noise's share of it.
  Eigen::ArrayXd start_;
  Eigen::ArrayXd logs_;
  Eigen::ArrayXf weights_;  // Of the coordinates, from `logs_`.
  Eigen::MatrixXf slopes_;  // The covariance of the guesses' weights.
};

// Beliefs about a fixed set of candidates. The variance depends on where trials are and not on
// their values, so a trial counts from when it is proposed, at a cost linear in those before it.
class Posterior {
 public:
  Posterior(const Features& features, Covariance covariance, std::vector<ConfigId> candidates,
            Eigen::Index most_trials);

  void add(ConfigId config);
  const std::vector<ConfigId>& trials() const { return trials_; }
  const std::vector<ConfigId>& candidates() const { return candidates_; }
  const Covariance& covariance() const { return covariance_; }

  // Takes a value for each trial. One that is NaN is believed to be as expected.
  Eigen::ArrayXf means(const Eigen::VectorXd& values) const;
  // The same for a quantity of which the guesses say nothing, and which is expected to be 0.
  Eigen::ArrayXf departures(const Eigen::VectorXd& values) const;
  Eigen::ArrayXf deviations() const { return variances_.max(1e-8F).sqrt(); }

 private:
  const Features& features_;
  Covariance covariance_;
  std::vector<ConfigId> candidates_;
  std::vector<ConfigId> trials_;
  Points candidate_points_;
  Points trial_points_;        // Has a row for each trial to come too.
  Eigen::MatrixXd factor_;     // Cholesky's, of the trials' covariance, transposed.
  Eigen::MatrixXf projected_;  // The candidates' covariance with the trials, over the factor.
  Eigen::ArrayXf variances_;
};

}  // namespace warpfold
