#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "search/model/gaussian_process.hpp"

namespace warpfold {

// The next posterior, made a part at a time, so that no one choice waits for all of it. Parts are
// measured in arithmetic and not by a clock, so a seed still fixes the search.
class Refit {
 public:
  // Without a lesson, the covariance stays as it is. There is room for so many more trials.
  Refit(const Features& features, Covariance covariance, std::optional<HyperparameterFit> fit,
        std::vector<ConfigId> candidates, std::vector<ConfigId> trials, std::size_t room);

  void add(ConfigId config) { trials_.push_back(config); }

  // Does one part. After the last it gives the posterior, and is spent.
  std::unique_ptr<Posterior> advance();

 private:
  const Features& features_;
  Covariance covariance_;
  std::optional<HyperparameterFit> fit_;
  std::vector<ConfigId> candidates_;
  std::vector<ConfigId> trials_;
  std::size_t most_trials_;
  std::unique_ptr<Posterior> posterior_;
  Eigen::Index spent_;  // Of the present part.
};

}  // namespace warpfold
