#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/numbers.hpp"
#include "search/model/features.hpp"

// Picks the configs that the model scores, so that choosing one costs about the same in a space of
// any size.
namespace warpfold {

class CandidateSampler {
 public:
  CandidateSampler(const ConfigTable& table, const Features& features, std::uint64_t seed);

  // Draws untried configs. Half are near the first few of `fastest`, a quarter have the best speed
  // estimates, and the rest are random.
  std::vector<ConfigId> draw(std::span<const ConfigId> fastest,
                             const std::function<bool(ConfigId)>& is_untried);

  const std::vector<ConfigId>& shuffled() const { return shuffled_; }

 private:
  std::vector<std::vector<ConfigId>> rings_around(std::span<const ConfigId> centres) const;

  Random random_;
  std::vector<ConfigId> shuffled_;
  std::vector<ConfigId> promising_;  // Best estimate first. Empty if there are no estimates.
  std::vector<std::vector<ConfigTable::Position>> columns_;  // By knob, so that a scan vectorises.
};

}  // namespace warpfold
