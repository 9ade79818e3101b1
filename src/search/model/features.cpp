#include "search/model/features.hpp"

#include <algorithm>
#include <cmath>

#include "search/model/size_combinations.hpp"

namespace warpfold {
namespace {

using Eigen::ArrayXf;

// The initial weight of each kind of feature: how much the log correlation of two configs falls if
// they are at its opposite ends.
constexpr double kOrderWeight = 0.2;
// For differing at all, in a knob whose values have no order.
constexpr double kValueWeight = 0.08;
constexpr double kOrderedValueWeight = 0.02;
constexpr double kOneWeight = 0.12;  // At a size of 1, a loop or a dimension is gone.
constexpr double kPowerWeight = 0.15;
constexpr double kTwosWeight = 0.15;
constexpr double kProductsWeight = 0.15;  // Shared among all pairs of sizes.
constexpr double kEstimatesWeight = 1;    // Shared among all estimates.

constexpr double kTrust = 1.5;  // Above 1, as ranks among fast configs stretch their speeds.

// The count of products grows as the square of the first, and the work to combine sizes as the
// fourth power of the second.
constexpr std::size_t kMostFactors = 8;
constexpr std::size_t kMostCombined = 16;

bool is_power_of_two(double number) {
  int exponent = 0;
  return std::frexp(number, &exponent) == 0.5;
}

// How often 2 divides it, which says how a size fits warps, sectors and banks.
int count_twos(double number) {
  int count = 0;
  while (std::fmod(std::ldexp(number, -count), 2) == 0) ++count;
  return count;
}

// A knob whose values are all above 0.
struct Size {
  ArrayXf logarithms;
  ArrayXf twos;
};

ArrayXf unit_range(const ArrayXf& column) {
  const float range = column.maxCoeff() - column.minCoeff();
  // The logarithm of a constant product varies by rounding alone.
  if (range < 1e-4F) return ArrayXf::Zero(column.size());
  return (column - column.minCoeff()) / range;
}

}  // namespace

Features make_features(const ConfigTable& table, Eigen::MatrixXf estimates,
                       const ModelSettings& settings) {
  const auto size = static_cast<Eigen::Index>(table.size());
  std::vector<std::pair<ArrayXf, double>> columns;
  const auto add = [&](ArrayXf column, double weight) {
    if (weight == 0 || column.maxCoeff() == column.minCoeff()) return;
    columns.emplace_back(std::move(column), settings.weight_scale * weight);
  };

  ArrayXf expected = ArrayXf::Constant(size, 0.5);
  if (estimates.cols() > 0) expected = kTrust * estimates.rowwise().mean();
  std::vector<Size> factors;
  for (std::size_t k = 0; k < table.knobs.size() && size > 0; ++k) {
    const std::vector<double>& numbers = table.knobs[k].numbers;
    const auto by_position = [&](const auto& value_at) {
      std::vector<float> values;
      for (std::size_t p = 0; p < table.knobs[k].values.size(); ++p) values.push_back(value_at(p));
      ArrayXf column(size);
      for (ConfigId config = 0; config < size; ++config)
        column[config] = values[table.row(config)[k]];
      return column;
    };
    const ArrayXf positions = by_position([](std::size_t p) { return p; });
    if (positions.minCoeff() == positions.maxCoeff()) continue;
    const bool ordered = numbers.size() > 2;
    add(positions, ordered ? kOrderedValueWeight : kValueWeight);
    if (numbers.empty() || numbers.front() <= 0) {
      if (ordered) add(unit_range(positions), kOrderWeight);
      continue;
    }
    const ArrayXf logarithms = by_position([&](std::size_t p) { return std::log2(numbers[p]); });
    const ArrayXf twos = by_position([&](std::size_t p) { return count_twos(numbers[p]); });
    if (factors.size() < kMostCombined) factors.push_back({logarithms, twos});
    if (!ordered) continue;
    add((unit_range(logarithms) + unit_range(positions)) / 2, kOrderWeight);
    add(by_position([&](std::size_t p) { return numbers[p] == 1; }), kOneWeight);
    const ArrayXf powers = by_position([&](std::size_t p) { return is_power_of_two(numbers[p]); });
    if (powers.minCoeff() > 0) continue;  // All are powers of two, so `twos` adds nothing.
    add(powers, kPowerWeight);
    add(unit_range(twos), kTwosWeight);
    // Far less if there are estimates, which already reflect some of this.
    expected += settings.power_bonus * (estimates.cols() > 0 ? 0.25 : 1) * powers;
  }

  Eigen::MatrixXf sizes(size, factors.size());
  for (Eigen::Index f = 0; f < sizes.cols(); ++f) sizes.col(f) = factors[f].logarithms;
  for (const auto& [exponents, share] : combine_sizes(sizes)) {
    add(unit_range(sizes * exponents), settings.combinations_weight * share);
  }

  factors.resize(std::min(factors.size(), kMostFactors));
  const auto count = static_cast<double>(factors.size());
  for (std::size_t a = 0; a < factors.size(); ++a) {
    for (std::size_t b = 0; b < a; ++b) {
      const double weight = kProductsWeight / (count * (count - 1) / 2);
      const ArrayXf logarithms = factors[a].logarithms + factors[b].logarithms;
      const ArrayXf twos = factors[a].twos + factors[b].twos;
      add(unit_range(logarithms), weight);
      if (!twos.isApprox(logarithms)) add(unit_range(twos), weight);
    }
  }
  for (const auto& estimate : estimates.colwise()) {
    add(estimate, kEstimatesWeight / static_cast<double>(estimates.cols()));
  }

  Features features{Eigen::MatrixXf(size, columns.size()), Eigen::ArrayXd(columns.size()),
                    std::move(estimates), expected};
  for (Eigen::Index c = 0; c < std::ssize(columns); ++c) {
    features.coordinates.col(c) = columns[c].first;
    features.weights[c] = columns[c].second;
  }
  return features;
}

}  // namespace warpfold
