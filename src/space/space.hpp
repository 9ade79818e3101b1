#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "space/schedule.hpp"
#include "space/stage.hpp"
#include "space/target.hpp"

namespace warpfold {

// A position in Space::configs().
using ConfigId = std::uint32_t;

// The schedules of one problem on one target.
class Space {
 public:
  // Throws InputError for an operator that cannot be scheduled or a bad [space] table.
  Space(const Operator& op, const Problem& problem, Target target);

  const Stage& stage() const { return stage_; }
  const Target& target() const { return target_; }

  // The values that each of knobs() may take, in rising order.
  const std::vector<int>& domain(std::size_t knob) const { return domains_[knob]; }

  // Those worth tuning over, in a fixed order. May be empty.
  const std::vector<Schedule>& configs() const { return configs_; }
  std::optional<ConfigId> find(const Schedule& schedule) const;

  // How many combinations of the domains' values each reason rejected.
  const std::map<std::string, std::int64_t>& rejections() const { return rejections_; }

  // A guess from the hardware's figures, for ranking only: lower is better. Never a time.
  double penalty(const Schedule& schedule) const;

  // Throws NoResult, counting the rejections by reason, if there are no configs.
  ConfigId default_config() const;

  // Fills in the knobs that "reduce=warp,vector=4" leaves out. The result is valid, but may be too
  // wasteful to be among configs(). Throws an InputError with the reason if there is none.
  Schedule complete(std::string_view config) const;

  // Why the schedule cannot run this problem, if it cannot.
  std::optional<std::string> refusal(const Schedule& schedule) const;

 private:
  Stage stage_;
  Target target_;
  std::array<std::vector<int>, kKnobCount> domains_;
  std::vector<Schedule> configs_;
  std::map<std::string, std::int64_t> rejections_;
};

}  // namespace warpfold
