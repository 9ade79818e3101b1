#include "search/model/gaussian_process.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

namespace warpfold {
namespace {

using Eigen::ArrayXd;
using Eigen::ArrayXf;
using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::MatrixXf;
using Eigen::VectorXd;
using Eigen::VectorXf;

// The priors of the hyperparameters, for values from about 0 to 1. Each spread is that of a
// logarithm.
constexpr double kDeviation = 0.4;
constexpr double kNoiseShare = 0.005;
constexpr double kWeightSpread = 0.9;
constexpr double kVarianceSpread = 1;
constexpr double kNoiseSpread = 1.5;
constexpr double kLevelVariance = 0.05;

// The broad part is nearly a sum over the knobs, so it carries what each does to configs far away.
// Both figures are relative to the narrow part.
constexpr float kBroadVariance = 6;
constexpr float kBroadDecay = 0.3F;

// The prior deviations of the estimates' weights: of their sum, and of how it is split among them.
constexpr double kTrustDeviation = 0.3;
constexpr double kChoiceDeviation = 0.5;

constexpr double kLeastNoise = 1e-5;  // Keeps the Cholesky factor stable in single precision.
constexpr double kFirstStep = 0.3;

MatrixXf rows_of(const MatrixXf& all, const std::vector<ConfigId>& configs) {
  return all(std::span(configs), Eigen::all);
}

auto narrow(const auto& distances) { return (-distances).exp(); }
auto broad(const auto& distances) { return kBroadVariance * (-kBroadDecay * distances).exp(); }

auto gaps(const Points& many, const Points& other, Index row, Index column) {
  return (many.coordinates.col(column).array() - other.coordinates(row, column)).abs().min(1.0F);
}

}  // namespace

Points::Points(const Features& features, const std::vector<ConfigId>& configs)
    : coordinates(rows_of(features.coordinates, configs)),
      estimates(rows_of(features.estimates, configs)),
      expected(features.expected(configs)) {}

HyperparameterFit::HyperparameterFit(const Features& features, const std::vector<ConfigId>& configs,
                                     VectorXd outcomes)
    : points(features, configs),
      values(std::move(outcomes)),
      step_sizes(ArrayXd::Constant(features.weights.size() + 2, kFirstStep)),
      signs(ArrayXd::Zero(step_sizes.size())) {}

Covariance::Covariance(const Features& features)
    : start_(features.weights.size() + 2), weights_(features.weights.cast<float>()) {
  start_ << features.weights, kDeviation * kDeviation, kNoiseShare;
  logs_ = start_ = start_.log();
  const Index sources = features.estimates.cols();
  const double share = 1 / std::max<double>(sources, 1);
  const double choice = kChoiceDeviation * kChoiceDeviation * share;
  slopes_.setConstant(sources, sources,
                      static_cast<float>(std::pow(kTrustDeviation * share, 2) - choice * share));
  slopes_.diagonal().array() += static_cast<float>(choice);
}

double Covariance::variance() const { return std::exp(logs_[weights_.size()]); }

ArrayXf Covariance::distances(const Points& many, const Points& other, Index row) const {
  ArrayXf sums = ArrayXf::Zero(many.size());
  for (Index c = 0; c < weights_.size(); ++c) sums += weights_[c] * gaps(many, other, row, c);
  return sums.min(30.0F);  // Subnormal correlations are slow.
}

VectorXf Covariance::between(const Points& many, const Points& other, Index row) const {
  const ArrayXf apart = distances(many, other, row);
  VectorXf result = static_cast<float>(variance()) * (narrow(apart) + broad(apart)) +
                    static_cast<float>(kLevelVariance);
  if (slopes_.size() > 0)
    result += many.estimates * (slopes_ * other.estimates.row(row).transpose());
  return result;
}

ArrayXf Covariance::variances(const Points& points) const {
  ArrayXf result = ArrayXf::Constant(
      points.size(), static_cast<float>(kLevelVariance + (1 + kBroadVariance) * variance()));
  // Eigen would offset a null pointer in a matrix with no columns.
  if (slopes_.size() == 0) return result;
  return (points.estimates * slopes_).cwiseProduct(points.estimates).rowwise().sum().array() +
         result;
}

double Covariance::noise() const { return kLeastNoise + std::exp(logs_.tail(2).sum()); }

// The gradient of log(marginal likelihood * prior).
ArrayXd Covariance::gradient(const Points& points, const VectorXd& values) const {
  const Index n = points.size();
  const Index columns = logs_.size() - 2;
  Eigen::ArrayXXf apart(n, n);
  for (Index i = 0; i < n; ++i) apart.col(i) = distances(points, points, i);
  const MatrixXf narrow_part = static_cast<float>(variance()) * narrow(apart);
  const MatrixXf broad_part = static_cast<float>(variance()) * broad(apart);
  const MatrixXf near = narrow_part + broad_part;
  MatrixXd whole =
      (near + points.estimates * slopes_ * points.estimates.transpose()).cast<double>();
  whole.array() += kLevelVariance;
  whole.diagonal().array() += noise();
  const MatrixXd inverse = whole.llt().solve(MatrixXd::Identity(n, n));
  const VectorXd alpha = inverse * (values - points.expected.cast<double>());
  const MatrixXd pull = (alpha * alpha.transpose() - inverse) / 2;
  const MatrixXf near_pull =
      pull.cast<float>().cwiseProduct(narrow_part + kBroadDecay * broad_part);

  ArrayXd slope = ArrayXd::Zero(logs_.size());
  for (Index c = 0; c < columns; ++c) {
    for (Index i = 1; i < n; ++i) {
      slope[c] -= 2 * (near_pull.col(i).array() * gaps(points, points, i, c)).head(i).sum();
    }
    slope[c] *= std::exp(logs_[c]);
  }
  slope[columns + 1] = pull.trace() * (noise() - kLeastNoise);
  slope[columns] = pull.cast<float>().cwiseProduct(near).sum() + slope[columns + 1];

  ArrayXd spreads = ArrayXd::Constant(logs_.size(), kWeightSpread);
  spreads.tail(2) << kVarianceSpread, kNoiseSpread;
  return slope - (logs_ - start_) / spreads.square();
}

// Rprop: only the gradient's signs count, so no step can be wild.
void Covariance::learn(HyperparameterFit& fit) {
  ++fit.steps;
  const ArrayXd signs = gradient(fit.points, fit.values).sign();
  if (!signs.allFinite()) return;
  fit.step_sizes = (signs * fit.signs < 0).select(fit.step_sizes * 0.5, fit.step_sizes * 1.1);
  fit.signs = signs;
  logs_ += fit.step_sizes * signs;
  weights_ = logs_.head(weights_.size()).exp().cast<float>();
}

VectorXf Covariance::interpolate(const Features& features, const Points& known,
                                 const VectorXd& values) const {
  MatrixXd whole(known.size(), known.size());
  for (Index i = 0; i < known.size(); ++i) whole.col(i) = between(known, known, i).cast<double>();
  whole.diagonal().array() += noise();
  const VectorXf alpha = whole.llt().solve(values - known.expected.cast<double>()).cast<float>();

  constexpr Index kChunk = 1024;  // Stays in the cache.
  VectorXf result(features.coordinates.rows());
  for (Index first = 0; first < result.size(); first += kChunk) {
    std::vector<ConfigId> configs(std::min(kChunk, result.size() - first));
    std::iota(configs.begin(), configs.end(), first);
    const Points chunk(features, configs);
    auto part = result.segment(first, chunk.size());
    part = chunk.expected;
    for (Index i = 0; i < known.size(); ++i) part += alpha[i] * between(chunk, known, i);
  }
  return result;
}

Posterior::Posterior(const Features& features, Covariance covariance,
                     std::vector<ConfigId> candidates, Index most_trials)
    : features_(features),
      covariance_(std::move(covariance)),
      candidates_(std::move(candidates)),
      candidate_points_(features, candidates_),
      trial_points_(features, std::vector<ConfigId>(most_trials)),
      factor_(most_trials, most_trials),
      projected_(candidate_points_.size(), most_trials),
      variances_(covariance_.variances(candidate_points_)) {}

void Posterior::add(ConfigId config) {
  const Index n = std::ssize(trials_);
  trials_.push_back(config);
  if (features_.coordinates.cols() > 0)
    trial_points_.coordinates.row(n) = features_.coordinates.row(config);
  if (features_.estimates.cols() > 0)
    trial_points_.estimates.row(n) = features_.estimates.row(config);
  trial_points_.expected[n] = features_.expected[config];
  const VectorXd column = covariance_.between(trial_points_, trial_points_, n).cast<double>();
  auto solved = factor_.col(n).head(n);
  for (Index i = 0; i < n; ++i) {
    solved[i] = (column[i] - factor_.col(i).head(i).dot(solved.head(i))) / factor_(i, i);
  }
  const double pivot =
      std::sqrt(std::max(column[n] - solved.squaredNorm(), 0.0) + covariance_.noise());
  factor_(n, n) = pivot;
  projected_.col(n) = (covariance_.between(candidate_points_, trial_points_, n) -
                       projected_.leftCols(n) * solved.cast<float>()) /
                      static_cast<float>(pivot);
  variances_ -= projected_.col(n).array().square();
}

ArrayXf Posterior::means(const VectorXd& values) const {
  return candidate_points_.expected.array() +
         departures(values - trial_points_.expected.head(values.size()).cast<double>());
}

ArrayXf Posterior::departures(const VectorXd& values) const {
  VectorXd surprises = VectorXd::Zero(values.size());
  for (Index i = 0; i < values.size(); ++i) {
    if (std::isnan(values[i])) continue;
    surprises[i] = (values[i] - factor_.col(i).head(i).dot(surprises.head(i))) / factor_(i, i);
  }
  return projected_.leftCols(values.size()) * surprises.cast<float>();
}

}  // namespace warpfold
