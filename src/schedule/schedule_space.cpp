#include "schedule/schedule_space.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "problem/text.hpp"

namespace warpfold {

OperatorSpace::OperatorSpace(Operator op, Problem problem, const Target& target)
    : op_(std::move(op)), problem_(std::move(problem)) {
  for (Stage& stage : make_stages(op_, problem_)) stages_.emplace_back(std::move(stage), target);
}

std::string OperatorSpace::prefix(std::size_t stage) const {
  const Stage& of = stages_[stage].stage();
  return of.main ? "" : of.name + ".";
}

std::vector<std::string> OperatorSpace::split_by_stage(std::string_view config) const {
  std::vector<const Stage*> all;
  for (const Space& space : stages_) all.push_back(&space.stage());
  std::vector<std::string> parts(stages_.size());
  for (const auto& [knob, value] : parse_assignments(config, "--config")) {
    const auto [stage, name] = find_stage(all, knob);
    parts[stage] += fmt::format("{}{}={}", parts[stage].empty() ? "" : ",", name, value);
  }
  return parts;
}

Config OperatorSpace::default_config() const { return complete(""); }

Config OperatorSpace::complete(std::string_view config) const {
  Config schedules;
  for (const std::string& part : split_by_stage(config))
    schedules.push_back(stages_[schedules.size()].complete(part));
  return schedules;
}

Config OperatorSpace::parse(std::string_view config) const {
  Config schedules;
  for (const std::string& part : split_by_stage(config)) schedules.push_back(parse_schedule(part));
  return schedules;
}

std::optional<std::string> OperatorSpace::refusal(const Config& config) const {
  for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
    if (auto reason = stages_[stage].refusal(config[stage])) return reason;
  }
  return std::nullopt;
}

std::string OperatorSpace::format(const Config& config) const {
  std::vector<std::string> parts;
  for (const Schedule& schedule : config)
    parts.push_back(format_config(schedule, prefix(parts.size())));
  return fmt::format("{}", fmt::join(parts, ","));
}

}  // namespace warpfold
