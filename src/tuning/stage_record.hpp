#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "base/outcome.hpp"
#include "space/space.hpp"
#include "tuning/shard.hpp"

// The search state of one stage of an operator. Stages are searched one at a time, each over its
// own knobs.
namespace warpfold {

// Which of a stage's configs belong to this shard, which have been tried, and how they did. Each is
// tried only once, whatever the other stages' knobs were, so no whole config is proposed twice. The
// space must outlive the record.
class StageRecord {
 public:
  StageRecord(const Space& space, Shard shard);

  bool owns(const KnobValues& config) const;
  std::int64_t most_trials() const;

  // Records an outcome. A config keeps the best of the trials that it was part of. Configs of other
  // shards are ignored.
  void learn(const KnobValues& config, const Outcome& outcome);
  const std::vector<KnobValues>& tried() const { return order_; }  // In the order tried.
  bool has_tried(const KnobValues& config) const { return outcomes_.contains(config); }
  const Outcome& outcome(const KnobValues& config) const { return outcomes_.at(config); }

  // The configs that a strategy may choose from, sorted. If the space is too large to list, they
  // are a sample of it, the tried configs, and the neighbours of the fastest few.
  std::vector<KnobValues> choices() const;
  // How many trials may run before `choices` should be computed again.
  std::int64_t trials_per_round() const;

  std::int64_t quota = 0;  // The trials that are left for this stage.

 private:
  const Space* space_;
  Shard shard_;
  ConfigId default_;
  std::vector<ConfigId> own_;  // The shard's configs, if the space is listed.
  std::map<KnobValues, Outcome> outcomes_;
  std::vector<KnobValues> order_;
};

}  // namespace warpfold
