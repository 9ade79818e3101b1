#pragma once

#include <toml++/toml.h>

#include <string>
#include <string_view>

#include "base/error.hpp"

// Parses TOML, and reports errors as InputError with the file, line and column.
namespace warpfold {

[[noreturn]] inline void fail_at(const toml::source_region& region, std::string_view message) {
  fail("{}:{}:{}: {}", region.path ? *region.path : "", region.begin.line, region.begin.column,
       message);
}

// toml++ limits the nesting of values, but a dotted key with enough parts overflows its stack.
inline void limit_dotted_keys(std::string_view source, const std::string& file) {
  constexpr int kMostDots = 4096;
  int line = 1;
  int dots = 0;
  for (const char c : source) {
    line += c == '\n' ? 1 : 0;
    dots = c == '\n' ? 0 : dots + (c == '.' ? 1 : 0);
    if (dots > kMostDots) {
      fail("{}:{}:1: this line has too many dots; the limit is {}", file, line, kMostDots);
    }
  }
}

inline toml::table parse_toml(std::string_view source, const std::string& file) {
  limit_dotted_keys(source, file);
  try {
    return toml::parse(source, std::string_view(file));
  } catch (const toml::parse_error& error) {
    fail("{}:{}:{}: {}", file, error.source().begin.line, error.source().begin.column,
         error.description());
  }
}

}  // namespace warpfold
