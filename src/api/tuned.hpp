#pragma once

#include <warpfold/warpfold.hpp>

#include "tuning/tune.hpp"

// Converts the tuner's result for one job to the public Tuned.
namespace warpfold {

// `tuned.count` must already be set. `has_ranges` is false for a single batch-invariant problem,
// which is also tuned as a range.
void fill_tuned(tuning::Tuned& tuned, const Job& job, bool has_ranges, const TuneResult& result,
                const std::filesystem::path& log);

}  // namespace warpfold
