#pragma once

#include <string>

#include "log/database.hpp"
#include "log/log.hpp"

namespace warpfold {

// The task's trials as T4 results 1.0.0, in the order they ended and with their first timings.
std::string format_t4(const Database& log, const TaskSummary& summary);

// Safe on any file system, and the same for a task in every log.
std::string t4_file_name(const Task& task);

}  // namespace warpfold
