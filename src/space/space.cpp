#include "space/space.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "space/declared.hpp"
#include "schedule/rowwise/cost_estimate.hpp"

namespace warpfold {
namespace {

// One thread to an output, in the largest work-groups that divide the work.
Schedule serial_schedule(const StageProfile& profile) {
  constexpr int kLanes = 4;
  constexpr int kLargestGroup = 128;
  const Stage& stage = profile.stage;
  Schedule schedule{.vector_axis = VectorAxis::kept, .combine = Combine::tree};
  if (stage.has_row_vectors() && stage.problem.dims[stage.kept.back()].size % kLanes == 0 &&
      kLanes * profile.element_bytes <= profile.target.vector_bytes) {
    schedule.vector = kLanes;
  }
  if (stage.separate.size() > 1) schedule.keep = Keep::reload;
  const std::int64_t threads = Geometry{profile, schedule}.tiles();
  for (schedule.rows = kLargestGroup; threads % schedule.rows != 0;) --schedule.rows;
  return schedule;
}

Stage only_stage(const Operator& op, const Problem& problem) {
  std::vector<Stage> stages = make_stages(op, problem);
  if (stages.size() > 1) fail("{} has several stages, each with its own space", op.signature.name);
  return std::move(stages.front());
}

template <typename T>
void insert_in_order(std::vector<T>& items, const T& item) {
  const auto place = std::ranges::lower_bound(items, item);
  if (place == items.end() || *place != item) items.insert(place, item);
}

}  // namespace

Space::Space(const Operator& op, const Problem& problem, Target target)
    : Space(only_stage(op, problem), std::move(target)) {}

Space::Space(Stage stage, Target target)
    : state_(std::make_shared<State>(std::move(stage), std::move(target))) {
  const StageProfile& profile = state_->profile;
  domains_ = full_domains(profile);
  rules_ = apply_declared_space(profile, domains_);
  std::ranges::move(family_rules(profile.target), std::back_inserter(rules_));

  all_ = enumerate(profile, domains_, rules_);
  if (!profile.target.serial_default) return;
  if (const Schedule serial = serial_schedule(profile); !refusal(serial)) {
    fixed_default_ = serial;
    insert_in_order(all_.schedules, serial);
    all_.size = std::max(all_.size, std::ssize(configs()));
    for (std::size_t k = 0; k < kKnobCount; ++k)
      insert_in_order(domains_[k], knobs()[k].get(serial));
  }
}

std::optional<ConfigId> Space::find(const Schedule& schedule) const {
  const auto found = std::ranges::lower_bound(configs(), schedule);
  if (found == configs().end() || *found != schedule) return std::nullopt;
  return static_cast<ConfigId>(found - configs().begin());
}

bool Space::holds(const Schedule& schedule) const {
  if (is_listed()) return find(schedule).has_value();
  for (std::size_t k = 0; k < kKnobCount; ++k) {
    if (!std::ranges::binary_search(domains_[k], knobs()[k].get(schedule))) return false;
  }
  return !refusal(schedule);
}

std::vector<Schedule> Space::neighbours(const Schedule& schedule) const {
  return find_neighbours(state_->profile, domains_, rules_, all_.allowance, schedule);
}

double Space::cost(const Schedule& schedule) const {
  return schedule == fixed_default_ ? 0 : estimate_cost({state_->profile, schedule});
}

std::size_t Space::cheapest(const std::vector<Schedule>& schedules) const {
  std::vector<std::pair<bool, double>> costs;
  for (const Schedule& schedule : schedules) {
    // A kernel that keeps its row serves only rows up to that length.
    const bool narrow =
        profile().dynamic_length && Geometry{profile(), schedule}.keep() != Keep::reload;
    costs.emplace_back(narrow, cost(schedule));
  }
  return std::ranges::min_element(costs) - costs.begin();
}

ConfigId Space::default_config() const {
  if (!configs().empty()) return static_cast<ConfigId>(cheapest(configs()));
  std::string reasons;
  for (const auto& [reason, count] : rejections())
    reasons += fmt::format("\n  {:>12}  {}", count, reason);
  fail<NoResult>("no config {}is valid for {} {} on {}. Rejected:{}",
                 is_listed() ? "" : "of those drawn at random ", stage().op.signature.name,
                 stage().problem.label, target().spelling(), reasons);
}

Schedule Space::complete(std::string_view config) const {
  const PartialSchedule given = parse_config(config);
  if (given == PartialSchedule{}) return configs()[default_config()];
  Domains domains = domains_;
  for (std::size_t k = 0; k < kKnobCount; ++k) {
    if (given[k]) domains[k] = {*given[k]};
  }
  const Enumeration matches = enumerate(state_->profile, domains, rules_);
  if (matches.schedules.empty())
    fail("the config '{}' is not valid: {}", config, matches.last_obstacle);
  return matches.schedules[cheapest(matches.schedules)];
}

std::optional<std::string> Space::refusal(const Schedule& schedule) const {
  // In the knobs' order, since a rule may assume that those of earlier knobs hold.
  for (std::size_t k = 0; k < kKnobCount; ++k) {
    for (const Rule& rule : rules_) {
      if (rule.knob == k && rule.kind == Rule::Kind::illegal &&
          rule.applies({state_->profile, schedule}))
        return rule.reason;
    }
  }
  return std::nullopt;
}

}  // namespace warpfold
