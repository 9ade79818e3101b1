#include "schedule/schedule_space.hpp"

#include "schedule/rowwise/definition.hpp"

namespace warpfold {
namespace {

// Each profile keeps alive the stage and the target that it refers to.
auto profile_stages(const Operator& op, const Problem& problem, const Target& target) {
  struct Owner {
    Owner(Stage of, Target on) : stage(std::move(of)), target(std::move(on)) {}
    Stage stage;
    Target target;
    StageProfile profile{stage, target};
  };
  std::vector<std::shared_ptr<const StageProfile>> profiles;
  for (Stage& stage : make_stages(op, problem)) {
    const auto owner = std::make_shared<Owner>(std::move(stage), target);
    profiles.emplace_back(owner, &owner->profile);
  }
  return profiles;
}

std::vector<Space> define_spaces(const auto& profiles) {
  std::vector<Space> spaces;
  for (const auto& profile : profiles) spaces.emplace_back(define_rowwise_space(profile));
  return spaces;
}

}  // namespace

ScheduleSpace::ScheduleSpace(const Operator& op, const Problem& problem, const Target& target)
    : ScheduleSpace(profile_stages(op, problem, target)) {}

ScheduleSpace::ScheduleSpace(Profiles profiles)
    : ConfigSpace(define_spaces(profiles)), profiles_(std::move(profiles)) {}

}  // namespace warpfold
