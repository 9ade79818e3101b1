#include "search/model/refit.hpp"

#include <utility>

namespace warpfold {
namespace {

using Eigen::Index;

// In multiply-adds, roughly.
constexpr Index kWorkPerPart = 14'000'000;
constexpr Index kPerConfigScanned = 100;  // To draw the candidates.
constexpr Index kPerCacheMiss = 50;

}  // namespace

Refit::Refit(const Features& features, Covariance covariance, std::optional<HyperparameterFit> fit,
             std::vector<ConfigId> candidates, std::vector<ConfigId> trials,
             std::size_t spare_trials)
    : features_(features),
      covariance_(std::move(covariance)),
      fit_(std::move(fit)),
      candidates_(std::move(candidates)),
      trials_(std::move(trials)),
      most_trials_(trials_.size() + spare_trials),
      spent_(kPerConfigScanned * features.coordinates.rows()) {}

std::unique_ptr<Posterior> Refit::advance() {
  const Index columns = features_.coordinates.cols();
  // A part has at least one step, however large.
  const auto affords = [&](Index work) {
    const bool fits = spent_ == 0 || spent_ + work <= kWorkPerPart;
    spent_ = fits ? spent_ + work : 0;
    return fits;
  };
  while (fit_ && !fit_->is_over()) {
    const Index n = fit_->points.size();
    if (!affords(n * n * (3 * n + 6 * columns))) return nullptr;
    covariance_.learn(*fit_);
  }
  if (!posterior_) {
    if (!affords(kPerCacheMiss * std::ssize(candidates_) * columns)) return nullptr;
    posterior_ = std::make_unique<Posterior>(features_, covariance_, candidates_, most_trials_);
  }
  for (Index n = std::ssize(posterior_->trials()); n < std::ssize(trials_); ++n) {
    if (!affords(std::ssize(candidates_) * 2 * (n + columns))) return nullptr;
    posterior_->add(trials_[n]);
  }
  return std::move(posterior_);
}

}  // namespace warpfold
