#pragma once

#include <optional>

#include "formats/recording.hpp"
#include "search/strategy.hpp"

namespace warpfold {

// What a recording says of a table's configs, through the knobs that both have. Absent if nothing.
std::optional<Prior> make_prior(const ConfigTable& table, const Recording& source);

}  // namespace warpfold
