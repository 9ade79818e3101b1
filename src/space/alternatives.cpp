#include "space/alternatives.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace warpfold {

struct Alternatives::State {
  std::vector<Alternative> alternatives;
  std::vector<Knob> knobs;
  std::vector<std::vector<std::size_t>> places;  // Of each alternative's knobs, among `knobs`.

  // Enumeration calls this for each rule at each step, so it reuses a buffer.
  const KnobValues& project(const KnobValues& config) const {
    thread_local KnobValues own;
    own.clear();
    for (const std::size_t place : places[config.front()]) own.push_back(config[place]);
    return own;
  }
  const SpaceDefinition& chosen(const KnobValues& config) const {
    return alternatives[config.front()].definition;
  }
};

Alternatives::Alternatives(const std::string& knob, std::vector<Alternative> alternatives) {
  State state{std::move(alternatives), {{knob}}};
  std::vector<Knob>& knobs = state.knobs;
  for (int chosen = 0; const auto& [name, definition] : state.alternatives) {
    knobs.front().words.push_back(name);
    auto previous = knobs.begin();
    for (const Knob& own : definition.knobs) {
      const auto known = std::ranges::find(knobs, own.name, &Knob::name);
      previous = known != knobs.end() ? known : knobs.insert(previous + 1, own);
      previous->only_with.push_back(chosen);
    }
    ++chosen;
  }
  for (const Alternative& alternative : state.alternatives) {
    std::vector<std::size_t>& places = state.places.emplace_back();
    for (const Knob& own : alternative.definition.knobs)
      places.push_back(find_knob(knobs, own.name));
  }
  state_ = std::make_shared<const State>(std::move(state));
}

KnobValues Alternatives::own_values(const KnobValues& config) const {
  return state_->project(config);
}

// `joined` already has its domains.
void Alternatives::add_rules(int chosen, SpaceDefinition& joined) const {
  const auto& [name, own] = state_->alternatives[chosen];
  const std::vector<std::size_t>& places = state_->places[chosen];
  const auto add = [&](Rule::Kind kind, std::size_t knob, std::string reason, const auto& applies) {
    joined.rules.push_back({kind, knob, std::move(reason), [=](const KnobValues& config) {
                              return config.front() == chosen && applies(config);
                            }});
  };
  const std::string setting = fmt::format("{}={}", joined.knobs.front().name, name);
  for (std::size_t k = 1; k < joined.knobs.size(); ++k) {
    const Knob& knob = joined.knobs[k];
    const auto place = std::ranges::find(places, k);
    if (place == places.end()) {
      add(Rule::Kind::illegal, k, fmt::format("{} has no knob {}", setting, knob.name),
          [k, least = knob.least](const KnobValues& config) { return config[k] != least; });
      continue;
    }
    std::vector<int> foreign;
    std::ranges::set_difference(joined.domains[k], own.domains[place - places.begin()],
                                std::back_inserter(foreign));
    if (foreign.empty()) continue;
    add(Rule::Kind::wasteful, k,
        fmt::format("this value of {} does not suit {}", knob.name, setting),
        [k, foreign](const KnobValues& config) {
          return std::ranges::count(foreign, config[k]) > 0;
        });
  }
  for (const Rule& rule : own.rules) {
    add(rule.kind, places[rule.knob], rule.reason,
        [state = state_, &rule](const KnobValues& config) {
          return rule.applies(state->project(config));
        });
  }
}

SpaceDefinition Alternatives::definition() const {
  const std::vector<Knob>& knobs = state_->knobs;
  const auto count = static_cast<int>(state_->alternatives.size());
  SpaceDefinition joined{.knobs = knobs,
                         .domains = Domains(knobs.size()),
                         .cost =
                             [state = state_](const KnobValues& config) {
                               return state->chosen(config).cost(state->project(config));
                             },
                         .features =
                             [state = state_](const KnobValues& config) {
                               return state->chosen(config).features(state->project(config));
                             },
                         .is_poor_default =
                             [state = state_](const KnobValues& config) {
                               const auto& is_poor = state->chosen(config).is_poor_default;
                               return is_poor && is_poor(state->project(config));
                             }};
  for (int chosen = 0; chosen < count; ++chosen) {
    const SpaceDefinition& own = state_->alternatives[chosen].definition;
    const std::vector<std::size_t>& places = state_->places[chosen];
    Domains domains = {{chosen}};
    for (std::size_t k = 1; k < knobs.size(); ++k) domains.push_back({knobs[k].least});
    KnobValues fixed;
    for (const std::vector<int>& only_value : domains) fixed.push_back(only_value.front());
    for (std::size_t k = 0; k < places.size(); ++k) {
      domains[places[k]] = own.domains[k];
      if (own.fixed_default) fixed[places[k]] = (*own.fixed_default)[k];
    }
    if (own.fixed_default) joined.fixed_default = fixed;
    for (std::size_t k = 0; k < knobs.size(); ++k) {
      std::vector<int> both;
      std::ranges::set_union(joined.domains[k], domains[k], std::back_inserter(both));
      joined.domains[k] = std::move(both);
    }
  }
  for (int chosen = 0; chosen < count; ++chosen) add_rules(chosen, joined);
  return joined;
}

}  // namespace warpfold
