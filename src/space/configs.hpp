#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "space/config_space.hpp"

// Counts, lists and samples the configs of a whole kernel. The full product of its stages' spaces
// is too large, and is never formed.
namespace warpfold {

// The configs that differ from the default in at most one stage. An exhaustive search tries as
// many.
std::int64_t count_configs(const ConfigSpace& space);
std::vector<Config> list_configs(const ConfigSpace& space);

// Whether every stage's space was small enough to enumerate in full.
bool is_listed(const ConfigSpace& space);
// Throws InputError, with `advice`, unless is_listed. list_configs and covering_configs call it.
void require_listed(const ConfigSpace& space, std::string_view advice);

// Both start with the default, and vary all stages at once. sample_configs draws at random.
// covering_configs is a pairwise test set: it has every pair of knob values that occurs in a stage.
std::vector<Config> sample_configs(const ConfigSpace& space, std::int64_t count,
                                   std::uint64_t seed);
std::vector<Config> covering_configs(const ConfigSpace& space, std::uint64_t seed);

// The values of a knob that occur in some config, or its whole domain if the space is not listed.
std::vector<int> values_in_use(const Space& stage, std::size_t knob);

// Like ConfigSpace::parse, but matches stages by position. The log identifies an operator by a hash
// that ignores names, so a logged config may name its stages differently.
Config parse_logged(const ConfigSpace& space, std::string_view config);

}  // namespace warpfold
