#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "base/outcome.hpp"
#include "space/space.hpp"
#include "tuning/shard.hpp"

namespace warpfold {

// What one shard knows of one stage's configs. Each is tried once, whatever the other stages'
// were, so no config can come twice. The space must outlive it.
class StageRecord {
 public:
  StageRecord(const Space& space, Shard shard);

  bool owns(const KnobValues& config) const;
  std::int64_t most_trials() const;

  // A config keeps the best of the trials that it was part of. One that is not owned is ignored.
  void learn(const KnobValues& config, const Outcome& outcome);
  const std::vector<KnobValues>& tried() const { return order_; }  // In the order they were.
  bool has_tried(const KnobValues& config) const { return outcomes_.contains(config); }
  const Outcome& outcome(const KnobValues& config) const { return outcomes_.at(config); }

  // What a strategy chooses from, in rising order, and for how many trials. Of a space that is not
  // listed, that is its sample, the tried configs and the neighbours of the fastest.
  std::vector<KnobValues> choices() const;
  std::int64_t trials_per_round() const;

  std::int64_t quota = 0;  // Of trials to come.

 private:
  const Space* space_;
  Shard shard_;
  ConfigId default_;
  std::vector<ConfigId> own_;  // If the space is listed.
  std::map<KnobValues, Outcome> outcomes_;
  std::vector<KnobValues> order_;
};

}  // namespace warpfold
