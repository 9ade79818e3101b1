#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

// Formats a count with its noun, for messages.
namespace warpfold {

// "1 trial", "2 trials".
std::string counted(auto count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace warpfold
