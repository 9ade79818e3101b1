#pragma once

#include <string>
#include <vector>

#include "log/log.hpp"

namespace warpfold {

enum class ReportFormat { text, json };

// Both end with a newline.
std::string render_report(const std::vector<TaskSummary>& tasks, ReportFormat format);

// The default and the best schedule side by side: time, GB/s, share of the copy bandwidth, gain.
std::string render_comparison(const TaskSummary& task);

}  // namespace warpfold
