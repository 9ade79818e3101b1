#include "search/model/estimates.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "search/model/gaussian_process.hpp"

namespace warpfold {
namespace {

constexpr std::ptrdiff_t kMostKnown = 128;  // Half of them are the fastest.
constexpr int kRoundsOfLearning = 3;

Eigen::MatrixXf from_costs(const ConfigTable& table) {
  const Eigen::Map<const Eigen::ArrayXd> costs(table.costs.data(), std::ssize(table.costs));
  if (!(costs > 0).any()) return Eigen::MatrixXf(table.size(), 0);
  // A prescribed default has a cost estimate of 0.
  const double least = (costs > 0).select(costs, std::numeric_limits<double>::max()).minCoeff();
  return (least / costs.max(least)).cast<float>();
}

void fill_gaps(const ConfigTable& table, const Features& features,
               Eigen::Ref<Eigen::VectorXf> speeds) {
  std::vector<ConfigId> known = shuffled_configs(table, 0);
  std::erase_if(known, [&](ConfigId config) { return std::isnan(speeds[config]); });
  if (std::ssize(known) > kMostKnown) {
    std::vector<ConfigId> fastest(kMostKnown / 2);
    std::ranges::partial_sort_copy(known, fastest,
                                   [&](ConfigId a, ConfigId b) { return speeds[a] > speeds[b]; });
    std::erase_if(known, [&](ConfigId config) { return std::ranges::count(fastest, config) > 0; });
    known.resize(kMostKnown / 2);
    known.insert(known.end(), fastest.begin(), fastest.end());
  }
  const Points points(features, known);
  const Eigen::VectorXd values = speeds(known).cast<double>();
  Covariance covariance(features);
  for (int i = 0; i < kRoundsOfLearning; ++i) {
    for (HyperparameterFit fit(features, known, values); !fit.is_over();) covariance.learn(fit);
  }
  // The cap keeps the measured best ahead of every interpolated value.
  const Eigen::ArrayXf modelled =
      covariance.interpolate(features, points, values).array().max(0.0F).min(0.99F);
  speeds = speeds.array().isNaN().select(modelled, speeds.array());
}

}  // namespace

Eigen::MatrixXf make_estimates(const ConfigTable& table, const std::vector<Prior>& priors,
                               const ModelSettings& settings) {
  const Eigen::MatrixXf own = from_costs(table);
  Eigen::MatrixXf estimates(table.size(), own.cols() + std::ssize(priors));
  estimates.leftCols(own.cols()) = own;
  std::optional<Features> features;
  for (Eigen::Index p = 0; p < std::ssize(priors); ++p) {
    auto column = estimates.col(own.cols() + p);
    column = Eigen::Map<const Eigen::VectorXf>(priors[p].data(), std::ssize(priors[p]));
    if (!column.hasNaN()) continue;
    if (!features) features = make_features(table, own, settings);
    fill_gaps(table, *features, column);
  }
  return estimates;
}

}  // namespace warpfold
