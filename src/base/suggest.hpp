#pragma once

#include <iterator>
#include <string>
#include <string_view>
#include <vector>

namespace warpfold {

// "; did you mean 'softmax'?" if one of the names is a few typing slips from `typed`, else "".
// It goes at the very end of a message about an unknown name.
std::string did_you_mean(std::string_view typed, const std::vector<std::string_view>& names);

std::string did_you_mean(std::string_view typed, const auto& names) {
  return did_you_mean(typed, std::vector<std::string_view>(std::begin(names), std::end(names)));
}

}  // namespace warpfold
