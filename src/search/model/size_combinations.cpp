#include "search/model/size_combinations.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>

namespace warpfold {
namespace {

using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXf;
using Combinations = std::vector<SizeCombination>;

constexpr double kLeastTie = 0.08;        // A weaker correlation may be an accident of sampling.
constexpr std::size_t kMostOfAKind = 12;  // Each feature adds to the time of a choice.

// Each pair's correlation with the other sizes held fixed, so that two sizes are not tied merely
// because both are tied to a third.
MatrixXd partial_correlations(const Eigen::MatrixXf& logarithms) {
  const Eigen::MatrixXf centred = logarithms.rowwise() - logarithms.colwise().mean();
  MatrixXd covariance = (centred.transpose() * centred).cast<double>();
  covariance.diagonal() *= 1.001;  // One size may be a function of the others.
  const MatrixXd precision =
      covariance.llt().solve(MatrixXd::Identity(covariance.rows(), covariance.cols()));
  const Eigen::VectorXd scales = precision.diagonal().cwiseSqrt();
  return -precision.cwiseQuotient(scales * scales.transpose());
}

// Keeps the strongest, and scales their shares to sum to `total`, or to less if their strengths sum
// to less than `full_strength`.
Combinations strongest(Combinations all, double total, double full_strength) {
  std::ranges::sort(all, std::greater(), &SizeCombination::share);
  all.resize(std::min(all.size(), kMostOfAKind));
  double strength = 0;
  for (const SizeCombination& each : all) strength += each.share;
  for (SizeCombination& each : all) each.share *= total / std::max(strength, full_strength);
  return all;
}

// The larger size of a ratio is its numerator.
Combinations tied_pairs(const Eigen::MatrixXf& logarithms) {
  const MatrixXd correlations = partial_correlations(logarithms);
  const VectorXf means = logarithms.colwise().mean();
  Combinations pairs;
  for (Index a = 0; a < means.size(); ++a) {
    for (Index b = 0; b < a; ++b) {
      if (std::abs(correlations(a, b)) < kLeastTie) continue;
      VectorXf exponents = VectorXf::Zero(means.size());
      exponents[a] = exponents[b] = 1;
      if (correlations(a, b) > 0) exponents[means[a] > means[b] ? b : a] = -1;
      pairs.push_back({exponents, std::abs(correlations(a, b))});
    }
  }
  return pairs;
}

}  // namespace

Combinations combine_sizes(const Eigen::MatrixXf& logarithms) {
  if (logarithms.cols() < 2) return {};
  const Combinations pairs = tied_pairs(logarithms);
  Combinations products;
  Combinations halves;  // The numerators and the denominators of `products`.
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      const VectorXf& a = pairs[i].exponents;
      const VectorXf& b = pairs[j].exponents;
      if (!a.cwiseProduct(b).isZero() || a.sum() != b.sum()) continue;
      const VectorXf both = a + b;
      const double strength = pairs[i].share * pairs[j].share;
      products.push_back({both, strength});
      if (both.minCoeff() >= 0) continue;
      halves.push_back({both.cwiseMax(0), strength});
      halves.push_back({(-both).cwiseMax(0), strength});
    }
  }
  Combinations all = strongest(pairs, 0.25, 0.5);
  for (const Combinations& kind : {products, halves}) {
    std::ranges::move(strongest(kind, 0.375, 0.1), std::back_inserter(all));
  }
  return all;
}

}  // namespace warpfold
