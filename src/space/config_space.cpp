#include "space/config_space.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/suggest.hpp"
#include "problem/text.hpp"

namespace warpfold {

std::pair<std::size_t, std::string> find_stage(std::span<const std::string> stages,
                                               std::size_t main, const std::string& knob) {
  const std::size_t dot = knob.find('.');
  if (dot == std::string::npos) return {main, knob};
  const auto found = std::ranges::find(stages, knob.substr(0, dot));
  if (found == stages.end())
    fail("'{}' names no stage; there are {}{}", knob, fmt::join(stages, ", "),
         did_you_mean(knob.substr(0, dot), stages));
  return {found - stages.begin(), knob.substr(dot + 1)};
}

std::string ConfigSpace::prefix(std::size_t stage) const {
  const SpaceDefinition& definition = stages_[stage].definition();
  return definition.is_main ? "" : definition.stage + ".";
}

std::vector<std::string> ConfigSpace::split_by_stage(std::string_view settings) const {
  std::vector<std::string> names;
  std::size_t main = 0;
  for (const Space& stage : stages_) {
    if (stage.definition().is_main) main = names.size();
    names.push_back(stage.definition().stage);
  }
  std::vector<std::string> parts(stages_.size());
  for (const auto& [knob, value] : parse_assignments(settings, "--config")) {
    const auto [stage, name] = find_stage(names, main, knob);
    parts[stage] += fmt::format("{}{}={}", parts[stage].empty() ? "" : ",", name, value);
  }
  return parts;
}

Config ConfigSpace::default_config() const { return complete(""); }

Config ConfigSpace::complete(std::string_view settings) const {
  Config config;
  for (const std::string& part : split_by_stage(settings))
    config.push_back(stages_[config.size()].complete(part));
  return config;
}

Config ConfigSpace::parse(std::string_view text) const {
  Config config;
  for (const std::string& part : split_by_stage(text))
    config.push_back(parse_values(stages_[config.size()].knobs(), part));
  return config;
}

std::optional<std::string> ConfigSpace::refusal(const Config& config) const {
  for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
    if (auto reason = stages_[stage].refusal(config[stage])) return reason;
  }
  return std::nullopt;
}

std::string ConfigSpace::format(const Config& config) const {
  std::vector<std::string> parts;
  for (std::size_t stage = 0; stage < stages_.size(); ++stage)
    parts.push_back(format_values(stages_[stage].knobs(), config[stage], prefix(stage)));
  return fmt::to_string(fmt::join(parts, ","));
}

}  // namespace warpfold
