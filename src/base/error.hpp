#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

// The exceptions that warpfold throws, and `fail`, which throws one with a formatted message.
namespace warpfold {

// An error that the user can fix: a bad file, flag or config, or a missing driver. The command
// exits 2.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The input is valid but has no answer, such as a space with no legal config. The command exits 1.
class NoResult : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A toolchain rejected one program. A missing toolchain is an InputError instead.
class CompileError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename Error = InputError, typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace warpfold
