#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "base/outcome.hpp"
#include "tuning/shard.hpp"
#include "space/space.hpp"

namespace warpfold {

// What one shard knows of one stage's schedules. Each is tried once, whatever the other stages'
// were, so no config can come twice. The space must outlive it.
class StageRecord {
 public:
  StageRecord(const Space& space, Shard shard);

  bool owns(const Schedule& schedule) const;
  std::int64_t most_trials() const;

  // A schedule keeps the best of the trials that it was part of. One that is not owned is ignored.
  void learn(const Schedule& schedule, const Outcome& outcome);
  const std::vector<Schedule>& tried() const { return order_; }  // In the order they were.
  bool has_tried(const Schedule& schedule) const { return outcomes_.contains(schedule); }
  const Outcome& outcome(const Schedule& schedule) const { return outcomes_.at(schedule); }

  // What a strategy chooses from, in rising order, and for how many trials. Of a space that is not
  // listed, that is its sample, the tried schedules and the neighbours of the fastest.
  std::vector<Schedule> choices() const;
  std::int64_t trials_per_round() const;

  std::int64_t quota = 0;  // Of trials to come.

 private:
  const Space* space_;
  Shard shard_;
  ConfigId default_;
  std::vector<ConfigId> own_;  // If the space is listed.
  std::map<Schedule, Outcome> outcomes_;
  std::vector<Schedule> order_;
};

}  // namespace warpfold
