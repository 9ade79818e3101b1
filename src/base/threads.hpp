#pragma once

#include <functional>

namespace warpfold {

// How many child processes compile at once, unless the user says.
int default_jobs();

// Runs `work` with so many TBB threads, even past the count of cores, since they wait on processes.
void with_threads(int count, const std::function<void()>& work);

}  // namespace warpfold
