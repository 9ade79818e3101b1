#pragma once

#include <vector>

#include "kernels/provider.hpp"
#include "log/log.hpp"
#include "search/strategy.hpp"

// Transfer learning: turns the logged trials of related tasks into priors for a new search.
namespace warpfold {

// Priors for one stage's table, from the few logged tasks that are most like `wanted`, the nearest
// first. They have the same operator, but may differ in shape, element type, device and generator
// version. Results from a CPU are never a prior for a GPU, nor the reverse.
std::vector<Prior> priors_from_log(const Log& log, const Task& wanted, const KernelSpace& space,
                                   std::size_t stage, const ConfigTable& table);

}  // namespace warpfold
