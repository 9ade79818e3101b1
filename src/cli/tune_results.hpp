#pragma once

#include <vector>
#include <warpfold/tune.hpp>

// What `tune` prints on stdout.
namespace warpfold::cli {

// Adds up the results' counts of trials, and joins their failures, one to a line.
tuning::Tuned sum_up(const std::vector<tuning::Tuned>& results);

void print_one(const tuning::Tuned& tuned, bool json);  // For one shape that has a result.
void print_all(const std::vector<tuning::Tuned>& results, bool json);
void print_dry_run(const std::vector<tuning::Tuned>& results, bool json);

}  // namespace warpfold::cli
