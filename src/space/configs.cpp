#include "space/configs.hpp"

#include <algorithm>
#include <set>
#include <string>

#include "base/error.hpp"
#include "problem/text.hpp"
#include "space/enumeration.hpp"
#include "space/table.hpp"

namespace warpfold {
namespace {

using Choice = std::vector<ConfigId> (*)(const ConfigTable&, std::uint64_t);

// Picks configs of each stage with `choose`, and zips them. A stage with fewer repeats its own.
std::vector<Config> zip_stages(const ConfigSpace& space, Choice choose, std::uint64_t seed,
                               std::size_t most) {
  std::vector<std::vector<ConfigId>> chosen;
  std::size_t longest = 0;
  for (const Space& stage : space.stages()) {
    // The default is what runs untuned, so it is always among them.
    const ConfigId untuned = stage.default_config();
    std::vector<ConfigId> ids = choose(make_table(stage, stage.configs()), seed + chosen.size());
    std::erase(ids, untuned);
    ids.insert(ids.begin(), untuned);
    longest = std::max(longest, ids.size());
    chosen.push_back(std::move(ids));
  }
  std::vector<Config> configs(std::min(longest, most));
  for (std::size_t i = 0; i < configs.size(); ++i) {
    for (std::size_t s = 0; s < chosen.size(); ++s) {
      configs[i].push_back(space.stages()[s].configs()[chosen[s][i % chosen[s].size()]]);
    }
  }
  return configs;
}

std::string_view prefix_of(std::string_view assignment) {
  return assignment.substr(0, assignment.rfind('.', assignment.find('=')) + 1);
}

// In the order of their first use.
std::vector<std::string> prefixes_of(std::string_view config) {
  std::vector<std::string> prefixes;
  for (const std::string_view part : split(config)) {
    if (std::ranges::count(prefixes, prefix_of(part)) == 0) prefixes.emplace_back(prefix_of(part));
  }
  return prefixes;
}

}  // namespace

std::int64_t count_configs(const ConfigSpace& space) {
  std::int64_t count = 1;
  for (const Space& stage : space.stages()) {
    if (stage.configs().empty()) return 0;
    count += std::min(stage.size() - 1, INT64_MAX - count);
  }
  return count;
}

bool is_listed(const ConfigSpace& space) {
  return std::ranges::all_of(space.stages(), &Space::is_listed);
}

void require_listed(const ConfigSpace& space, std::string_view advice) {
  if (is_listed(space)) return;
  fail(
      "the space is too large to list; the limit is {} configs, or {} values tried; {}, or narrow "
      "its [space]",
      kMostListed, kMostSteps, advice);
}

std::vector<Config> list_configs(const ConfigSpace& space) {
  const Config untuned = space.default_config();
  require_listed(space, "drop --list");
  std::vector<Config> configs;
  for (std::size_t s = 0; s < untuned.size(); ++s) {
    for (const KnobValues& values : space.stages()[s].configs()) {
      if (s == 0 || values != untuned[s]) configs.emplace_back(untuned)[s] = values;
    }
  }
  return configs;
}

std::vector<Config> sample_configs(const ConfigSpace& space, std::int64_t count,
                                   std::uint64_t seed) {
  return zip_stages(space, shuffled_configs, seed, count);
}

std::vector<Config> covering_configs(const ConfigSpace& space, std::uint64_t seed) {
  require_listed(space, "pass --sample N");
  return zip_stages(space, cover_pairs, seed, count_configs(space));
}

std::vector<int> values_in_use(const Space& stage, std::size_t knob) {
  if (!stage.is_listed()) return stage.domain(knob);
  std::set<int> values;
  for (const KnobValues& config : stage.configs()) values.insert(config[knob]);
  return {values.begin(), values.end()};
}

Config parse_logged(const ConfigSpace& space, std::string_view config) {
  const std::vector<std::string> theirs = prefixes_of(config);
  if (theirs.size() != space.stages().size()) return space.parse(config);
  std::string renamed;
  for (const std::string_view part : split(config)) {
    const std::string_view prefix = prefix_of(part);
    renamed += space.prefix(std::ranges::find(theirs, prefix) - theirs.begin());
    renamed.append(part.substr(prefix.size())).append(",");
  }
  return space.parse(renamed);
}

}  // namespace warpfold
