#pragma once

#include <warpfold/warpfold.hpp>

#include "tuning/tune.hpp"

namespace warpfold {

// Fills in all that a search found. `tuned` has its count by then. `has_ranges` tells a range from
// one batch-invariant problem.
void fill_tuned(tuning::Tuned& tuned, const Job& job, bool has_ranges, const TuneResult& result,
                const std::filesystem::path& log);

}  // namespace warpfold
