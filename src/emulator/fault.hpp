#pragma once

#include <fmt/core.h>

#include <utility>

#include "emulator/emulator.hpp"

// Throws an EmulatorFault with a formatted message.
namespace warpfold::emulator {

template <typename... Args>
[[noreturn]] void fault(FaultKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw EmulatorFault(kind, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace warpfold::emulator
