#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "search/processes.hpp"

namespace warpfold {

using CheckProgress = std::function<void(const Schedule&, const Outcome&)>;

// Holds each schedule against the reference, and gives the outcomes in the schedules' order.
// `progress` is called as each ends, by one thread at a time.
std::vector<Outcome> check_schedules(const Space& space, std::span<const Schedule> schedules,
                                     Runner runner, const Processes& processes, std::uint64_t seed,
                                     const CheckProgress& progress);

}  // namespace warpfold
