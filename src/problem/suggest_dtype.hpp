#pragma once

#include <string>
#include <string_view>

namespace warpfold {

// did_you_mean, over every spelling that find_dtype takes.
std::string suggest_dtype(std::string_view typed);

}  // namespace warpfold
