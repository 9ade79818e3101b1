#pragma once

#include <toml++/toml.h>

#include <string>
#include <string_view>

#include "base/error.hpp"

namespace warpfold {

[[noreturn]] inline void fail_at(const toml::source_region& region, std::string_view message) {
  fail("{}:{}:{}: {}", region.path ? *region.path : "", region.begin.line, region.begin.column,
       message);
}

inline toml::table parse_toml(std::string_view source, const std::string& file) {
  try {
    return toml::parse(source, std::string_view(file));
  } catch (const toml::parse_error& error) {
    fail("{}:{}:{}: {}", file, error.source().begin.line, error.source().begin.column,
         error.description());
  }
}

}  // namespace warpfold
