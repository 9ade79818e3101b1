#pragma once

#include <vector>

#include "kernels/provider.hpp"
#include "log/log.hpp"
#include "search/strategy.hpp"

namespace warpfold {

// What the log's few tasks most like `wanted` say of one stage's table, the nearest first. They
// have the same operator, and any shape, element type, device of the same kind, and generator.
std::vector<Prior> priors_from_log(const Log& log, const Task& wanted, const KernelSpace& space,
                                   std::size_t stage, const ConfigTable& table);

}  // namespace warpfold
