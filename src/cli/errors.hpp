#pragma once

#include <fmt/core.h>

#include <utility>
#include <warpfold/problem.hpp>

namespace warpfold::cli {

// Exit statuses.
inline constexpr int kDone = 0;
inline constexpr int kNoResult = 1;
inline constexpr int kBadInput = 2;

// `main` prints the message, and exits with kBadInput for an InputError, or else with kNoResult.
template <typename Error = tuning::InputError, typename... Args>
[[noreturn]] void throw_error(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace warpfold::cli
