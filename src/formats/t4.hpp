#pragma once

#include <string>

#include "log/database.hpp"
#include "log/log.hpp"

// Exports a task's trials as T4, the JSON format for auto-tuning results that Kernel Tuner and KTT
// share.
namespace warpfold {

// Version 1.0.0 of the format. The trials are in the order they ended, with their original times.
std::string format_t4(const Database& log, const TaskSummary& summary);

// A file name that is safe on any file system, and the same for a task in every log.
std::string t4_file_name(const Task& task);

}  // namespace warpfold
