#pragma once

#include <functional>

// How many threads and compiler processes run at once.
namespace warpfold {

// How many child processes compile at once, unless the user says.
int default_jobs();

// Runs `work` with `count` TBB threads. That may exceed the cores, since the threads wait on
// processes.
void with_threads(int count, const std::function<void()>& work);

}  // namespace warpfold
