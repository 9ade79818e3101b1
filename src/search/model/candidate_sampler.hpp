#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/numbers.hpp"
#include "search/model/features.hpp"

namespace warpfold {

// Picks the configs that are worth scoring, so that a choice costs about the same in any space.
class CandidateSampler {
 public:
  CandidateSampler(const ConfigTable& table, const Features& features, std::uint64_t seed);

  // Half are near the first few of `fastest`, a quarter are the best by the guesses, and the rest
  // are random.
  std::vector<ConfigId> draw(std::span<const ConfigId> fastest,
                             const std::function<bool(ConfigId)>& is_untried);

  const std::vector<ConfigId>& shuffled() const { return shuffled_; }

 private:
  std::vector<std::vector<ConfigId>> rings_around(std::span<const ConfigId> centres) const;

  Random random_;
  std::vector<ConfigId> shuffled_;
  std::vector<ConfigId> promising_;  // By the guesses. Empty if there are none.
  std::vector<std::vector<ConfigTable::Position>> columns_;  // By knob, so that a scan vectorises.
};

}  // namespace warpfold
