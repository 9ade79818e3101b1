#include "tuning/stage_record.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/numbers.hpp"
#include "space/enumeration.hpp"

namespace warpfold {
namespace {

constexpr std::int64_t kTrialsPerRound = 16;
constexpr std::size_t kCentres = 4;

}  // namespace

StageRecord::StageRecord(const Space& space, Shard shard)
    : space_(&space), shard_(shard), default_(space.default_config()) {
  if (space.is_listed()) own_ = shard_configs(space.configs().size(), default_, shard);
}

bool StageRecord::owns(const KnobValues& config) const {
  if (space_->is_listed()) {
    const std::optional<ConfigId> id = space_->find(config);
    return id && std::ranges::binary_search(own_, *id);
  }
  if (config == space_->configs()[default_]) return true;
  std::uint64_t hash = 0;
  for (const int value : config) hash = mix(hash + value);
  return std::cmp_equal(hash % shard_.count, shard_.number - 1) && space_->holds(config);
}

std::int64_t StageRecord::most_trials() const {
  return space_->is_listed() ? std::ssize(own_) : kMostListed;
}

void StageRecord::learn(const KnobValues& config, const Outcome& outcome) {
  if (!owns(config)) return;
  const auto [known, is_new] = outcomes_.try_emplace(config, outcome);
  if (is_new) order_.push_back(config);
  if (outcome.time_us.value_or(HUGE_VAL) < known->second.time_us.value_or(HUGE_VAL)) {
    known->second = outcome;
  }
}

std::vector<KnobValues> StageRecord::choices() const {
  std::vector<KnobValues> choices;
  if (space_->is_listed()) {
    for (const ConfigId id : own_) choices.push_back(space_->configs()[id]);
    return choices;
  }
  std::vector<KnobValues> fastest = order_;
  std::ranges::sort(fastest, {}, [&](const KnobValues& config) {
    return std::pair(outcome(config).time_us.value_or(HUGE_VAL), config);
  });
  choices = space_->configs();
  for (std::size_t i = 0; i < fastest.size(); ++i) {
    choices.push_back(fastest[i]);
    if (i < kCentres)
      std::ranges::copy(space_->neighbours(fastest[i]), std::back_inserter(choices));
  }
  std::ranges::sort(choices);
  choices.erase(std::ranges::unique(choices).begin(), choices.end());
  std::erase_if(choices, [&](const KnobValues& config) { return !owns(config); });
  return choices;
}

std::int64_t StageRecord::trials_per_round() const {
  return space_->is_listed() ? quota : std::min(quota, kTrialsPerRound);
}

}  // namespace warpfold
