#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "space/config_space.hpp"

// Sets of a kernel's configs. The product of its stages' spaces is too large to list.
namespace warpfold {

// Those that differ from the default in at most one stage: as many as a whole search tries.
std::int64_t count_configs(const ConfigSpace& space);
std::vector<Config> list_configs(const ConfigSpace& space);

bool is_listed(const ConfigSpace& space);
// Throws InputError unless it is, as do list_configs and covering_configs.
void require_listed(const ConfigSpace& space, std::string_view advice);

// Both start with the default, and vary all stages at once. The second has, for each stage, every
// pair of knob values that any of its schedules has.
std::vector<Config> sample_configs(const ConfigSpace& space, std::int64_t count,
                                   std::uint64_t seed);
std::vector<Config> covering_configs(const ConfigSpace& space, std::uint64_t seed);

// Of a knob's domain, the values that some schedule has; all, if the space is not listed.
std::vector<int> values_in_use(const Space& stage, std::size_t knob);

// The log knows an operator by its meaning, so a config there may call the stages by other names.
Config parse_logged(const ConfigSpace& space, std::string_view config);

}  // namespace warpfold
