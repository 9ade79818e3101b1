#pragma once

#include <string>
#include <vector>

#include "log/log.hpp"

namespace warpfold {

std::string render_text(const std::vector<TaskSummary>& tasks);
std::string render_json(const std::vector<TaskSummary>& tasks);

}  // namespace warpfold
