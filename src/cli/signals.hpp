#pragma once

#include <atomic>

// Ending early, and with the results so far, on Ctrl-C or SIGTERM.
namespace warpfold::cli {

extern std::atomic<bool> stop_asked;

// From now on, SIGINT and SIGTERM set `stop_asked` and no longer end the process.
void stop_on_signals();

// The exit status after such a signal: 130 or 143.
int stopped_status();

}  // namespace warpfold::cli
