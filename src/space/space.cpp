#include "space/space.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "base/error.hpp"
#include "space/enumeration.hpp"

namespace warpfold {
namespace {

template <typename T>
void insert_in_order(std::vector<T>& items, const T& item) {
  const auto place = std::ranges::lower_bound(items, item);
  if (place == items.end() || *place != item) items.insert(place, item);
}

}  // namespace

struct Space::State {
  SpaceDefinition definition;
  Domains enumerated;  // The domains before the fixed default's values joined them.
  std::once_flag is_listed;
  Enumeration enumeration;
  std::optional<KnobValues> first_preferred;  // Set with the enumeration.
};

Space::Space(SpaceDefinition definition) : state_(std::make_shared<State>()) {
  SpaceDefinition& own = state_->definition = std::move(definition);
  state_->enumerated = own.domains;
  if (own.fixed_default && refusal(*own.fixed_default)) own.fixed_default.reset();
  for (std::size_t k = 0; own.fixed_default && k < own.knobs.size(); ++k)
    insert_in_order(own.domains[k], (*own.fixed_default)[k]);
}

const SpaceDefinition& Space::definition() const { return state_->definition; }

const Enumeration& Space::enumeration() const {
  Enumeration& all = state_->enumeration;
  std::call_once(state_->is_listed, [&] {
    all = enumerate(definition(), state_->enumerated);
    if (definition().fixed_default) insert_in_order(all.configs, *definition().fixed_default);
    if (!definition().preferred.empty()) {
      state_->first_preferred = first_legal(definition().rules, definition().preferred);
      if (state_->first_preferred) insert_in_order(all.configs, *state_->first_preferred);
    }
    all.size = std::max(all.size, std::ssize(all.configs));
  });
  return all;
}

const std::vector<KnobValues>& Space::configs() const { return enumeration().configs; }

bool Space::is_listed() const { return enumeration().is_whole; }

std::int64_t Space::size() const { return enumeration().size; }

const std::map<std::string, std::int64_t>& Space::rejections() const {
  return enumeration().rejections;
}

std::optional<ConfigId> Space::find(const KnobValues& config) const {
  const std::vector<KnobValues>& all = configs();
  const auto found = std::ranges::lower_bound(all, config);
  if (found == all.end() || *found != config) return std::nullopt;
  return static_cast<ConfigId>(found - all.begin());
}

bool Space::holds(const KnobValues& config) const {
  if (is_listed()) return find(config).has_value();
  for (std::size_t k = 0; k < config.size(); ++k) {
    if (!std::ranges::binary_search(domain(k), config[k])) return false;
  }
  return !refusal(config);
}

std::vector<KnobValues> Space::neighbours(const KnobValues& config) const {
  return find_neighbours(definition().rules, definition().domains, enumeration().allowance, config);
}

double Space::cost(const KnobValues& config) const {
  const SpaceDefinition& own = definition();
  if (config == own.fixed_default) return 0;
  return own.cost ? own.cost(config) : 1;
}

std::size_t Space::cheapest(const std::vector<KnobValues>& configs) const {
  const auto& is_poor = definition().is_poor_default;
  std::vector<std::pair<bool, double>> costs;
  for (const KnobValues& config : configs)
    costs.emplace_back(is_poor && is_poor(config), cost(config));
  return std::ranges::min_element(costs) - costs.begin();
}

ConfigId Space::default_config() const {
  if (!configs().empty()) {
    if (state_->first_preferred) return *find(*state_->first_preferred);
    return static_cast<ConfigId>(cheapest(configs()));
  }
  std::string reasons;
  for (const auto& [reason, count] : rejections())
    reasons += fmt::format("\n  {:>12}  {}", count, reason);
  fail<NoResult>("no config {}is valid for {}. Rejected:{}",
                 is_listed() ? "" : "of those drawn at random ", definition().subject, reasons);
}

KnobValues Space::complete(std::string_view settings) const {
  const std::vector<std::optional<int>> given = parse_settings(knobs(), settings);
  if (std::ranges::none_of(given, &std::optional<int>::has_value))
    return configs()[default_config()];
  const bool has_order = !definition().preferred.empty();
  Domains domains = has_order ? definition().preferred : definition().domains;
  for (std::size_t k = 0; k < given.size(); ++k) {
    if (given[k]) domains[k] = {*given[k]};
  }
  if (auto first = has_order ? first_legal(definition().rules, domains) : std::nullopt)
    return *first;
  const Enumeration matches = enumerate(definition(), domains);
  if (matches.configs.empty())
    fail("the config '{}' is not valid: {}", settings, matches.last_obstacle);
  return matches.configs[cheapest(matches.configs)];
}

std::optional<std::string> Space::refusal(const KnobValues& config) const {
  // In the knobs' order, since a rule may assume that the rules of earlier knobs have passed.
  for (std::size_t k = 0; k < config.size(); ++k) {
    for (const Rule& rule : definition().rules) {
      if (rule.knob == k && rule.kind == Rule::Kind::illegal && rule.applies(config))
        return rule.reason;
    }
  }
  return std::nullopt;
}

}  // namespace warpfold
