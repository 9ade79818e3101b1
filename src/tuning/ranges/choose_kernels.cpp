#include "tuning/ranges/choose_kernels.hpp"

#include <algorithm>

namespace warpfold {
namespace {

// A kernel that lowers the mean loss by less than this has likely been lucky.
constexpr double kLeastGain = 0.002;

}  // namespace

std::vector<std::size_t> choose_kernels(const std::vector<std::vector<double>>& losses,
                                        std::size_t most) {
  // The set needs one kernel that runs everywhere, for the sizes between the sample shapes.
  const auto is_general = [&](std::size_t k) {
    return std::ranges::count(losses[k], kCannotServe) == 0;
  };
  const auto loss_of = [&](const std::vector<std::size_t>& kernels) {
    if (std::ranges::none_of(kernels, is_general)) return kCannotServe;
    const std::size_t points = losses.front().size();
    double total = 0;
    for (std::size_t p = 0; p < points; ++p) {
      double least = kCannotServe;
      for (const std::size_t k : kernels) least = std::min(least, losses[k][p]);
      total += least;
    }
    return total / static_cast<double>(points);
  };

  // Each step adds, swaps or drops the one kernel that helps most. A fixed cost per kernel keeps
  // out those that gain too little.
  const auto cost_of = [&](const std::vector<std::size_t>& kernels) {
    return loss_of(kernels) + kLeastGain * static_cast<double>(kernels.size());
  };
  std::vector<std::size_t> kept;
  for (;;) {
    std::vector<std::size_t> best = kept;
    double least = cost_of(kept);
    const auto consider = [&](const std::vector<std::size_t>& kernels) {
      if (const double cost = cost_of(kernels); kernels.size() <= most && cost < least) {
        best = kernels;
        least = cost;
      }
    };
    for (std::size_t place = 0; place <= kept.size(); ++place) {
      std::vector<std::size_t> others = kept;
      if (place < kept.size()) others.erase(others.begin() + static_cast<std::ptrdiff_t>(place));
      consider(others);
      others.emplace_back();
      for (std::size_t k = 0; k < losses.size(); ++k) {
        others.back() = k;
        consider(others);
      }
    }
    if (best == kept) break;
    kept = best;
  }
  std::ranges::sort(kept);
  return kept;
}

}  // namespace warpfold
