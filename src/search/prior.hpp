#pragma once

#include <optional>

#include "formats/recording.hpp"
#include "search/strategy.hpp"

// Turns the results of a related problem or device into a prior for a new search.
namespace warpfold {

// Matches the recording's configs to the table's by the knobs that both have. Absent if the
// recording says nothing useful about any of them.
std::optional<Prior> make_prior(const ConfigTable& table, const Recording& source);

}  // namespace warpfold
