#include "search/model/features.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace warpfold {
namespace {

using Eigen::ArrayXf;

// What it costs the logarithm of two configs' correlation to be at a column's two ends.
constexpr double kOrderWeight = 0.25;
constexpr double kValueWeight = 0.02;
constexpr double kWordWeight = 0.08;
constexpr double kPowerWeight = 0.1;
constexpr double kProductsWeight = 0.3;  // Shared among all products.
constexpr double kGuessesWeight = 1;     // Shared among all guesses.
constexpr double kLogShare = 0.5;

constexpr std::size_t kMostFactors = 8;  // The count of products grows as its square.

bool is_power_of_two(double number) {
  int exponent = 0;
  return std::frexp(number, &exponent) == 0.5;
}

ArrayXf unit_range(const ArrayXf& column) {
  const float range = column.maxCoeff() - column.minCoeff();
  return (column - column.minCoeff()) / (range > 0 ? range : 1);
}

}  // namespace

Features make_features(const ConfigTable& table, Eigen::MatrixXf guesses) {
  const auto size = static_cast<Eigen::Index>(table.size());
  std::vector<std::pair<ArrayXf, double>> columns;
  const auto add = [&](ArrayXf column, double weight) {
    if (column.maxCoeff() > column.minCoeff()) columns.emplace_back(std::move(column), weight);
  };

  std::vector<ArrayXf> factors;  // The logarithms of the knobs that are sizes.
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
    add(positions, ordered ? kValueWeight : kWordWeight);
    if (numbers.empty() || numbers.front() <= 0) {
      if (ordered) add(unit_range(positions), kOrderWeight);
      continue;
    }
    const ArrayXf logarithms = by_position([&](std::size_t p) { return std::log2(numbers[p]); });
    if (factors.size() < kMostFactors) factors.push_back(logarithms);
    if (!ordered) continue;
    add(kLogShare * unit_range(logarithms) + (1 - kLogShare) * unit_range(positions), kOrderWeight);
    add(by_position([&](std::size_t p) { return is_power_of_two(numbers[p]); }), kPowerWeight);
  }

  const auto count = static_cast<double>(factors.size());
  for (std::size_t a = 0; a < factors.size(); ++a) {
    for (std::size_t b = 0; b < a; ++b) {
      add(unit_range(factors[a] + factors[b]), kProductsWeight / (count * (count - 1) / 2));
    }
  }
  for (const auto& guess : guesses.colwise()) {
    add(guess, kGuessesWeight / static_cast<double>(guesses.cols()));
  }

  Features features{Eigen::MatrixXf(size, columns.size()), Eigen::ArrayXd(columns.size()),
                    std::move(guesses)};
  for (Eigen::Index c = 0; c < std::ssize(columns); ++c) {
    features.coordinates.col(c) = columns[c].first;
    features.weights[c] = columns[c].second;
  }
  return features;
}

}  // namespace warpfold
