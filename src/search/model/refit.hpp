#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "search/model/gaussian_process.hpp"

// Refits the model incrementally, so that no single proposal waits for a whole fit.
namespace warpfold {

// Builds the next posterior a part at a time. Parts are measured in arithmetic operations and not
// by a clock, so that a seed still determines the search.
class Refit {
 public:
  // Without a `fit`, the covariance stays as it is. The posterior can take `spare_trials` more
  // trials than those given.
  Refit(const Features& features, Covariance covariance, std::optional<HyperparameterFit> fit,
        std::vector<ConfigId> candidates, std::vector<ConfigId> trials, std::size_t spare_trials);

  void add(ConfigId config) { trials_.push_back(config); }

  // Does one part of the work. Returns null until the last, which returns the posterior; do not
  // call it after that.
  std::unique_ptr<Posterior> advance();

 private:
  const Features& features_;
  Covariance covariance_;
  std::optional<HyperparameterFit> fit_;
  std::vector<ConfigId> candidates_;
  std::vector<ConfigId> trials_;
  std::size_t most_trials_;
  std::unique_ptr<Posterior> posterior_;
  Eigen::Index spent_;  // The work done so far in the current part.
};

}  // namespace warpfold
