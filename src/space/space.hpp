#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "space/enumeration.hpp"
#include "schedule/rowwise/rules.hpp"
#include "schedule/rowwise/schedule.hpp"
#include "schedule/stage.hpp"
#include "target/target.hpp"

namespace warpfold {

// A position in Space::configs().
using ConfigId = std::uint32_t;

// The schedules of one stage on one target.
class Space {
 public:
  // These throw InputError for a bad [space] table. The second is for an operator of one stage.
  Space(Stage stage, Target target);
  Space(const Operator& op, const Problem& problem, Target target);

  const Stage& stage() const { return state_->stage; }
  const Target& target() const { return state_->target; }
  const StageProfile& profile() const { return state_->profile; }

  // The values that each of knobs() may take, in rising order.
  const std::vector<int>& domain(std::size_t knob) const { return domains_[knob]; }

  // Those worth tuning over, in a fixed order. May be empty. Of a space that is not listed, they
  // are a sample, and its size and rejections are estimates.
  const std::vector<Schedule>& configs() const { return all_.schedules; }
  std::optional<ConfigId> find(const Schedule& schedule) const;
  bool is_listed() const { return all_.is_whole; }
  std::int64_t size() const { return all_.size; }

  // These reach past a sample.
  bool holds(const Schedule& schedule) const;
  std::vector<Schedule> neighbours(const Schedule& schedule) const;

  // How many combinations of the domains' values each reason rejected.
  const std::map<std::string, std::int64_t>& rejections() const { return all_.rejections; }

  // A guess from the hardware's figures, to rank by and to start a search from: lower is better.
  // Never a time.
  double cost(const Schedule& schedule) const;

  // Throws NoResult, counting the rejections by reason, if there are no configs.
  ConfigId default_config() const;

  // Fills in the knobs that "reduce=warp,vector=4" leaves out. The result is valid, but may be too
  // wasteful to be among configs(). Throws an InputError with the reason if there is none.
  Schedule complete(std::string_view config) const;

  // Why the schedule cannot run this problem, if it cannot.
  std::optional<std::string> refusal(const Schedule& schedule) const;

 private:
  // On the heap, so that what `demands` refers to stays put when the space is copied or moved.
  struct State {
    State(Stage of, Target on) : stage(std::move(of)), target(std::move(on)) {}
    Stage stage;
    Target target;
    StageProfile profile{stage, target};
  };

  std::size_t cheapest(const std::vector<Schedule>& schedules) const;

  std::shared_ptr<const State> state_;
  Domains domains_;
  std::vector<Rule> rules_;
  std::optional<Schedule> fixed_default_;  // Where the target prescribes one.
  Enumeration all_;
};

}  // namespace warpfold
