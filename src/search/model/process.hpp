#pragma once

#include <Eigen/Core>
#include <vector>

#include "search/model/features.hpp"

// A Gaussian process over configs. A value is a constant, plus a weighted sum of the guesses, plus
// a part whose correlation falls exponentially with distance, plus noise.
namespace warpfold {

// The rows of some configs.
struct Points {
  Points(const Features& features, const std::vector<ConfigId>& configs);
  Eigen::Index size() const { return coordinates.rows(); }

  Eigen::MatrixXf coordinates;
  Eigen::MatrixXf guesses;
  Eigen::VectorXf expected;  // Before any trial.
};

class Covariance {
 public:
  explicit Covariance(const Features& features);

  // Moves the length scales, the amplitude and the noise towards those most probable after these
  // values. It takes a few steps from where it was, since it is called as values come.
  void learn(const Points& points, const Eigen::VectorXd& values);

  Eigen::VectorXf between(const Points& many, const Points& other, Eigen::Index row) const;
  Eigen::ArrayXf variances(const Points& points) const;
  double noise() const;

  // What is expected of every config, after the values of a few.
  Eigen::VectorXf interpolate(const Features& features, const Points& known,
                              const Eigen::VectorXd& values) const;

 private:
  Eigen::ArrayXf near_part(const Points& many, const Points& other, Eigen::Index row) const;
  Eigen::ArrayXd gradient(const Points& points, const Eigen::VectorXd& values) const;

  // Logarithms: of each coordinate's weight, then of the variance, then of the noise's share of it.
  Eigen::ArrayXd start_;
  Eigen::ArrayXd logs_;
  Eigen::MatrixXf slopes_;  // The covariance of the guesses' weights.
};

// Beliefs about a fixed set of candidates. The variance depends on where trials are and not on
// their values, so a trial counts from when it is proposed, at a cost linear in those before it.
class Posterior {
 public:
  Posterior(const Features& features, Covariance covariance,
            const std::vector<ConfigId>& candidates, Eigen::Index most_trials);

  void add(ConfigId config);
  const std::vector<ConfigId>& trials() const { return trials_; }

  // Takes a value for each trial. One that is NaN is believed to be as expected.
  Eigen::ArrayXf means(const Eigen::VectorXd& values) const;
  // The same for a quantity of which the guesses say nothing, and which is expected to be 0.
  Eigen::ArrayXf departures(const Eigen::VectorXd& values) const;
  Eigen::ArrayXf deviations() const { return variances_.max(1e-8F).sqrt(); }

 private:
  const Features& features_;
  Covariance covariance_;
  Points candidates_;
  std::vector<ConfigId> trials_;
  Eigen::MatrixXd factor_;     // Cholesky's, of the trials' covariance, transposed.
  Eigen::MatrixXf projected_;  // The candidates' covariance with the trials, over the factor.
  Eigen::VectorXd expected_;   // Of the trials.
  Eigen::ArrayXf variances_;
};

}  // namespace warpfold
