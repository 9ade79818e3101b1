#pragma once

#include <memory>
#include <vector>

#include "schedule/rowwise/geometry.hpp"
#include "space/config_space.hpp"

// The entry point of this folder: the search space of an operator's generated kernels.
namespace warpfold {

// An operator cut into stages, and the schedules of each on one target.
class ScheduleSpace : public ConfigSpace {
 public:
  // Throws InputError for a bad [space] table.
  ScheduleSpace(const Operator& op, const Problem& problem, const Target& target);

  const StageProfile& profile(std::size_t stage) const { return *profiles_[stage]; }
  const Target& target() const { return profiles_.front()->target; }

 private:
  using Profiles = std::vector<std::shared_ptr<const StageProfile>>;

  explicit ScheduleSpace(Profiles profiles);

  Profiles profiles_;
};

}  // namespace warpfold
